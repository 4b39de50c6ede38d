"""USD import and export of scenes and robots. It needs the `usd` extra."""

from importlib.util import find_spec

from simstrata.utils.errors import InputError

if find_spec("pxr") is None:
    raise InputError('USD needs an extra. In simstrata\'s folder, run: pip install ".[usd]"')
