"""`parse_sentence`: deciding which job a sentence's terms describe."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simstrata.assets.mobile.robots import CHASE
from simstrata.errors import InputError
from simstrata.runs.job import parse
from simstrata.runs.supplies import task_code
from simstrata.sentences import outputs
from simstrata.sentences.lexicon import Lexicon
from simstrata.sentences.said import Said
from simstrata.sentences.terms import ROBOTS, Term, terms_of
from simstrata.settings_files import read_settings
from simstrata.tasks import find_task, task_names
from simstrata.tasks.fleet.options import is_mobile
from simstrata.tasks.registry import describe_task
from simstrata.world.director import VIEWS

_ANY_ARM = "arm"


def parse_sentence(sentence: str) -> dict[str, Any]:
    """The job that a sentence asks for, as a job file would hold it. It uses no network.

    Raises `InputError`, with the nearest choices, for any word that it does not understand or cannot honour.
    """
    lexicon = Lexicon()
    said = Said(terms_of(sentence, lexicon))
    robots = _robots(said, lexicon)
    if said.has("mimic", "source"):
        job = _mimic(said, robots)
    elif said.has("task"):
        job = _tasks(said, robots)
    elif not robots:
        raise InputError(
            f"Name a task or a robot. Tasks: {', '.join(task_names())}. Robots: {', '.join(lexicon.robots)}."
        )
    elif sum(robots.values()) == 1 and _is_mobile(*robots) and not said.has("seconds", "fleet"):
        job = _drive(said, *robots, lexicon)
    else:
        job = _fleet(said, robots, lexicon)
    job |= {
        "episodes": _episodes(said),
        "randomise": _randomised(said, is_mobile=job["kind"] in ("drive", "fleet")),
        "backend": said.value("backend"),
        "seed": said.count("seed"),
        "workers": said.count("workers"),
        "exports": outputs.exports(said, job["kind"] not in ("drive", "fleet")),
    }
    if job["kind"] != "drive" and "mobilitygen" in said.values("format"):
        raise InputError("MobilityGen's format holds the trips of one mobile robot, with no set duration.")
    names = {"drive": "one mobile robot's trips", "fleet": "a fleet"}
    said.refuse_rest(
        names.get(job["kind"], "an arm's task, which has its own setting and lasts until it is done")
    )
    return {key: value for key, value in (job | {"request": sentence}).items() if value is not None}


def _is_mobile(robot: str) -> bool:
    return robot != _ANY_ARM and is_mobile(robot)


def _robots(said: Said, lexicon: Lexicon) -> dict[str, int]:
    """How many of each. `_ANY_ARM` is an arm whose model was not said."""
    terms: list[Term] = []
    for term in said.take(*ROBOTS):
        if terms and said.before(term).kind in ROBOTS and term.kind != "robot" and term.count is None:
            if term.kind == "any arm" and terms[-1].kind == "robot" and is_mobile(terms[-1].value):
                raise InputError(f"{terms[-1].text!r} has no arm.")
            terms[-1] = replace(terms[-1], is_plural=term.is_plural)  # As in "Carter robots".
        elif terms and said.before(term).kind == "two arms":
            terms[-1] = replace(term, count=2)
        elif terms and said.before(term).kind != "and":
            raise InputError(
                f"It is not clear how {terms[-1].text!r} and {term.text!r} go together. Join robots with 'and'."
            )
        else:
            terms.append(replace(term, count=2) if term.kind == "two arms" else term)
    total = terms.pop(0) if terms[1:] and terms[0].kind == "any robot" and terms[0].count else None
    robots: dict[str, int] = {}
    for term in terms:
        if term.kind == "any robot" and not said.has("task", "mimic"):
            raise InputError(f"Say which {term.text}. Choices: {', '.join(lexicon.robots)}.")
        if term.count is None and term.is_plural:
            raise InputError(f"Say how many {term.text}.")
        if (name := term.value or _ANY_ARM) in robots:
            raise InputError(f"{term.text!r} is named twice. Give one number for each kind of robot.")
        robots[name] = 1 if term.count is None else round(term.count)
    if total and total.count != sum(robots.values()):
        raise InputError(f"It says {total.text!r}, but names {sum(robots.values())}.")
    return robots


def _episodes(said: Said) -> int | None:
    count = said.count("episodes")
    for term in said.take("episodes"):
        if count is None and term.is_plural:
            raise InputError(f"Say how many {term.text} to make.")
    return count


def _randomised(said: Said, is_mobile: bool) -> list[str] | None:
    """Where there is no table, all that can be varied is what is seen."""
    kinds = [kind for value in said.values("randomise") for kind in value.split(",")]
    for term in said.take("randomise") if is_mobile else ():
        if term.value in ("physical", "table_height", "distractors", "mass", "friction"):
            raise InputError(f"{term.text!r} is for arms' tasks.")
    return ["visual" if kind == "all" and is_mobile else kind for kind in kinds] or None


def _tasks(said: Said, robots: dict[str, int]) -> dict[str, Any]:
    tasks = said.values("task")
    is_sweep = tasks[1:] or tasks[0][0] == "*"
    if is_sweep and said.count("episodes") and not said.has("each") and not said.has("sweep"):
        raise InputError(
            "With several tasks, say whether the number is of each, as in '50 episodes each of'."
        )
    if is_sweep and not said.has("each", "sweep") and tasks[1:]:
        raise InputError("No task does both, one after the other. For a run of each, say 'each' or 'sweep'.")
    if term := said.between(("camera", "layers", "size", "fps", "randomise", "format", "backend"), ("task",)):
        raise InputError(f"{term.text!r} would hold for every task. To set one task's, write a job file.")
    said.take("film", *("each", "sweep") * bool(is_sweep))
    if tasks[0][0] == "*":
        if tasks[1:] or robots or said.has("camera", "every camera"):
            raise InputError("The tasks differ in their arms and cameras, so with all of them name none.")
        return {"kind": "sweep", "tasks": ["*"]} | outputs.picture_settings(said, [])
    entries = [_task(said, name, dict(options), robots) for name, options in tasks]
    if not is_sweep:
        cameras = entries[0].pop("cameras")
        return {"kind": "collect"} | entries[0] | outputs.picture_settings(said, cameras)
    names = Counter(entry["task"] for entry in entries)
    for entry in (entry for entry in entries if names[entry["task"]] > 1):
        entry["name"] = "_".join([entry["task"], *map(str, (entry["options"] or {}).values())])
    entries = [{key: value for key, value in entry.items() if value} for entry in entries]
    return {
        "kind": "sweep",
        "tasks": [e if len(e) > 1 else e["task"] for e in entries],
    } | outputs.picture_settings(said, [])


def _task(said: Said, name: str, options: dict[str, Any], robots: dict[str, int]) -> dict[str, Any]:
    """One task, once its world has shown that it has the arms, the setting and the cameras that were named."""
    kind, named = find_task(name), [robot for robot in robots if robot != _ANY_ARM]
    for robot in filter(is_mobile, named):
        raise InputError(
            f"{kind.name} is a task for arms, and {robot} has none. A mobile robot drives, alone or in a fleet."
        )
    if named and (
        option := "arm"
        if "arm" in kind.model_fields
        else "robot"
        if "definition" in kind.model_fields
        else None
    ):
        options[option] = named[0]
    if robots or said.has("setting"):
        task = parse(kind, options, f"{kind.name} option")
        with task_code(task):
            world = task.build(np.random.default_rng(0))
        arms = [arm.name for arm in world.arms.values()]
        is_alike = all(any(arm.startswith(Path(robot).stem) for arm in arms) for robot in named)
        if robots and not (is_alike and sum(robots.values()) == len(arms)):
            theirs = " and ".join(f"{count} {arm}" for arm, count in Counter(arms).items())
            asked = " and ".join(f"{count} {robot}" for robot, count in robots.items())
            raise InputError(
                f"{kind.name} is done by {theirs}, not by {asked}. For another arm, write a YAML task."
            )
        for term in said.take("setting"):
            if world.spec.body(term.value) is None:
                raise InputError(
                    f"{kind.name} has no {term.value}. A YAML task can have `setting: table` or `kitchen`."
                )
    cameras: list[str] = []
    if said.has("camera", "every camera"):
        offered = (
            describe_task(kind)["cameras"]
            if "definition" not in kind.model_fields
            else _built_cameras(kind, options)
        )
        cameras = offered if said.take("every camera") else outputs.camera_names(said, offered)
        cameras = (
            list(dict.fromkeys([*kind.cameras, *cameras]))
            if outputs.adds_to_default(said, cameras)
            else cameras
        )
    return {"task": name, "options": options or None, "cameras": cameras}


def _built_cameras(kind: Any, options: dict[str, Any]) -> list[str]:
    world = parse(kind, options, f"{kind.name} option").build(np.random.default_rng(0))
    return [camera.name for camera in world.compile().scene.cameras]


def _mimic(said: Said, robots: dict[str, int]) -> dict[str, Any]:
    source = said.value("source")
    if not (said.take("mimic") and source):
        raise InputError(
            "To make episodes from demonstrations, name their folder, as in 'amplify demos/ to 200 episodes'. "
            "To say where the result goes, give --out."
        )
    for term in said.take("episodes"):  # A number of sources is not the number to make.
        before = said.before(term)
        if (said.before(before) if before.text in ("my", "our") else before).kind in ("mimic", "from"):
            said.terms[said.terms.index(term)] = replace(term, count=None)
    if said.count("episodes") is None:
        raise InputError("Say how many episodes to make, as in 'amplify demos/ to 200 episodes'.")
    if not said.has("task") and robots:
        raise InputError("The arm is the sources'. Leave it out, or name a task too.")
    task = said.value("task")
    entry = _task(said, task[0], dict(task[1]), robots) if task else {"cameras": said.values("camera")}
    cameras = entry.pop("cameras")
    return {"kind": "mimic", "source": source} | entry | outputs.picture_settings(said, cameras)


def _place(said: Said) -> dict[str, Any]:
    scene, racks, rooms = said.value("scene"), said.count("racks"), said.count("rooms")
    implied = ["warehouse"] * said.has("racks") + ["office"] * said.has("rooms")
    if len({scene or implied[0], *implied}) > 1 if implied else False:
        raise InputError("Racks are the warehouse's, and rooms the office's. A job has one scene.")
    return {"scene": scene or next(iter(implied), None), "racks": racks, "rooms": rooms}


def _devices(robot: str, lexicon: Lexicon) -> dict[str, str]:
    """By name, the type of each of a robot's sensors. Its model is not loaded."""
    if not _is_mobile(robot):
        return {"wrist": "camera"}
    file = lexicon.robots[robot][1] if robot in lexicon.robots else robot
    sensors = read_settings(file, "robot file").get("sensors")
    entries = sensors.items() if isinstance(sensors, dict) else ()
    return {name: str(entry.get("type")) for name, entry in entries if isinstance(entry, dict)}


def _sensors(said: Said, devices: dict[str, str]) -> list[str] | None:
    for term in said.take("sensor"):
        if term.value not in devices:
            raise InputError(f"No robot here has a {term.text}. The sensors are: {', '.join(devices)}.")
    return said.values("sensor") or None


def _drive(said: Said, robot: str, lexicon: Lexicon) -> dict[str, Any]:
    devices = _devices(robot, lexicon)
    cameras = outputs.camera_names(
        said, [*(name for name, kind in devices.items() if kind == "camera"), CHASE]
    )
    said.take("drives", "film")
    if said.value("placement") == "grid":
        raise InputError("A single robot starts at a random place. A grid is for fleets.")
    outputs.adds_to_default(said, cameras)
    job = {"kind": "drive", "robot": robot, "scenario": said.value("scenario")} | _place(said)
    job |= {"rig": "multi" if said.take("every camera") else None} | outputs.picture_settings(said, cameras)
    return job | {"sensors": _sensors(said, devices)} | _film_of(said, job)


def _film_of(said: Said, job: dict[str, Any]) -> dict[str, Any]:
    """What is filmed at a size or a rate is delivered at it too."""
    size, fps = outputs.size_and_rate(said)
    video = {key: value for key, value in (("resolution", size), ("fps", fps)) if value}
    return {"video": video} if said.has("film") and video else {}


def _duration(said: Said) -> float | None:
    """Minutes and seconds add up where they stand together."""
    terms = said.take("seconds")
    for first, second in zip(terms, terms[1:], strict=False):
        before = said.before(second)
        if first.value <= second.value or first is not (
            said.before(before) if before.kind == "and" else before
        ):
            raise InputError(f"It says both {first.text!r} and {second.text!r}. An episode has one length.")
    seconds = sum((term.count or 0) * term.value for term in terms)
    return (int(seconds) if seconds == int(seconds) else seconds) if terms else None


def _fleet(said: Said, robots: dict[str, int], lexicon: Lexicon) -> dict[str, Any]:
    if _ANY_ARM in robots and "panda" in robots:
        raise InputError("Say which arm each is.")
    robots = {"panda" if robot == _ANY_ARM else robot: count for robot, count in robots.items()}
    has_mobiles = any(map(is_mobile, robots))
    if not has_mobiles and not said.has("scene", "racks", "rooms", "fleet"):
        raise InputError(f"Say what the arm is to do. Tasks: {', '.join(task_names())}.")
    if said.take("fleet") and sum(robots.values()) == 1:
        raise InputError("Say how many robots the fleet has.")
    if term := said.between(("camera", "sensor", "layers", "seconds"), ROBOTS):
        if any(
            t.kind in ROBOTS and said.before(t).kind == "and" for t in said.terms[said.terms.index(term) :]
        ):
            raise InputError(
                f"{term.text!r} would hold for every robot. To set one robot's, write a job file."
            )
    for term in said.take("each"):
        if said.has("episodes") and said.before(term).kind != "seconds":
            raise InputError(
                "The robots of a fleet share their episodes. For a run of each, give a sentence for each."
            )
    if said.value("scenario") not in (None, "random_path"):
        raise InputError(
            "The robots of a fleet drive to goals. Other scenarios are for one robot, with no set duration."
        )
    said.take("works", *["drives"] * has_mobiles)
    devices = {name: kind for robot in robots for name, kind in _devices(robot, lexicon).items()}
    names = outputs.camera_names(
        said, [*(name for name, kind in devices.items() if kind == "camera"), *VIEWS]
    )
    views, cameras = [name for name in names if name in VIEWS], [name for name in names if name not in VIEWS]
    outputs.adds_to_default(said, cameras)
    is_film, has_sensors = (
        bool(said.take("film") or views),
        bool(cameras or said.has("layers", "every camera")),
    )
    if is_film and has_sensors and said.has("size", "fps"):
        raise InputError(
            "It is not clear whether the size or rate is the film's or the robots' cameras'. Use --set."
        )
    if views and said.has("layers"):
        cameras = names
    job = {
        "kind": "fleet",
        "robots": robots,
        "duration": _duration(said),
        "placement": said.value("placement"),
    }
    job |= _place(said) | {"rig": "multi" if said.take("every camera") else None}
    if views and said.has("state only"):
        said.terms = [term for term in said.terms if term.kind != "camera" or cameras]
    job |= outputs.picture_settings(said, cameras, not is_film) | {"sensors": _sensors(said, devices)}
    size, fps = outputs.size_and_rate(said) if is_film else (None, None)
    video = {key: value for key, value in (("cameras", views), ("resolution", size), ("fps", fps)) if value}
    return job | {"video": video or None}
