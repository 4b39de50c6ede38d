"""Parsing a command line, with one-line errors.

`make interfaces` writes each command's flags into `flags.json`, from its settings models and its function's
parameters. So parsing and `--help` import no model.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any, NoReturn

import simstrata
from simstrata.utils.errors import InputError, unknown_name_error

_TYPES = {"int": int, "float": float, "path": Path, "str": str}
_FORMS: dict[str, dict[str, Any]] = {
    "one": {},
    "on": {"action": "store_true"},
    "off": {"action": "store_false"},
    "repeated": {"action": "append"},
    "words": {"nargs": "*"},
    "positional": {"nargs": "?"},
    "positionals": {"nargs": "*"},
}
"""The argparse options for each form of flag."""


def parse_command_line(words: list[str]) -> tuple[str, dict[str, Any]]:
    """Return the command's name, such as "assets add", and the values of the flags that were given."""
    commands = json.loads(Path(__file__).with_name("flags.json").read_bytes())
    length = 2 if " ".join(words[:2]) in commands else 1
    name = " ".join(words[:length])
    if name not in commands:
        _list_commands(commands, words)
    return name, _parse_flags(name, commands[name], words[length:])


def _list_commands(commands: dict[str, Any], words: list[str]) -> NoReturn:
    """For a line that names no command, print the choices as help or raise an error that lists them."""
    group = words[0]
    members = {
        name.removeprefix(f"{group} "): one for name, one in commands.items() if name.split()[0] == group
    }
    if members and not words[1:]:
        raise InputError(f"`{group}` needs one of: {', '.join(members)}.")
    word = words[1] if members else group
    if word not in ("-h", "--help"):
        raise unknown_name_error(f"`{group}` command" if members else "command", word, members or commands)
    parser = argparse.ArgumentParser(
        f"simstrata {group}" if members else "simstrata", description=simstrata.__doc__
    )
    listing = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in (members or commands).items():
        listing.add_parser(name, help=command["description"].splitlines()[0])
    parser.print_help()
    parser.exit()


def _parse_flags(name: str, command: dict[str, Any], words: list[str]) -> dict[str, Any]:
    flags = {flag["name"]: flag for flag in command["flags"]}
    words = [re.sub(r"^--[\w-]+", lambda match: match[0].replace("_", "-"), word) for word in words]
    try:
        parsed, extra = _parser(name, command).parse_known_intermixed_args(words)
    except argparse.ArgumentError as error:
        fault = "needs a" if error.message.startswith("expected") else "takes no"
        raise InputError(f"{error.argument_name} {fault} value.") from error
    for word in extra:
        if word.startswith("-"):
            options = [option for option in flags if option.startswith("--")]
            raise unknown_name_error(f"`{name}` flag", word.partition("=")[0], options)
    if extra:
        raise InputError(
            f"`{name}` got an unexpected argument, {extra[0]!r}. "
            "Put its flag before it, join a list with commas, and quote a value that has spaces."
        )
    keywords = {flags[key]["key"]: _value(flags[key], value) for key, value in vars(parsed).items()}
    if missing := [
        key for key, flag in flags.items() if flag.get("required") and flag["key"] not in keywords
    ]:
        raise InputError(f"`{name}` needs {' and '.join(missing)}. See its --help.")
    return keywords


def _parser(name: str, command: dict[str, Any]) -> argparse.ArgumentParser:
    """Return a parser that only sorts the words by flag. The caller checks them, for plainer messages."""
    parser = argparse.ArgumentParser(
        usage=f"simstrata {name} {command['usage']}",
        description=command["description"],
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        exit_on_error=False,
    )
    parser._negative_number_matcher = re.compile(
        r"-\.?\d"
    )  # So that -5,-5,5,5 is a value, as in Python 3.14.
    for flag in command["flags"]:
        options = _FORMS[flag["form"]] | {"help": flag["help"].replace("%", "%%")}
        if flag["name"].startswith("--"):
            options["dest"] = flag["name"]
        if "metavar" in flag:
            options["metavar"] = flag["metavar"]
        parser.add_argument(flag["name"], **options)
    return parser


def _value(flag: dict[str, Any], parsed: Any) -> Any:
    """Convert what was typed for a flag to the flag's type."""
    if isinstance(parsed, bool):
        return parsed
    if isinstance(parsed, list):
        return ",".join(parsed) if flag["form"] == "words" else tuple(_value(flag, word) for word in parsed)
    if parsed not in flag.get("choices", [parsed]):
        raise unknown_name_error(flag["name"], parsed, flag["choices"])
    try:
        return _TYPES[flag["type"]](parsed)
    except ValueError as error:
        noun = "a whole number" if flag["type"] == "int" else "a number"
        raise InputError(f"{flag['name']} takes {noun}, not {parsed!r}.") from error
