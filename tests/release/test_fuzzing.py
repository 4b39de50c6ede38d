"""Damaged input to each parser of ours is read or refused. Nothing else may come of it."""

import pickle
import random
import shutil
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import simstrata
from simstrata.gates.formulas import parse_formula
from simstrata.jobs.sentences import parser
from simstrata.runs.settings import CollectSettings, gather_settings, validate_command_settings
from simstrata.utils.errors import InputError, SimstrataError
from simstrata.utils.safe_pickle import read_plain_pickle
from simstrata.utils.settings_files import parse_settings
from simstrata.world.sites.map_files import read_map

ODD = [
    *(
        text.encode()
        for text in [
            "-1",
            "0",
            "1e999",
            "nan",
            "9999999999999999999999",
            "²",
            "٣",
            "null",
            "[]",
            "{}",
            "(",
            ")",
            '"',
            "'",
            ",",
            ":",
            "#",
            "~",
            "\\",
            "\x00",
        ]
    ),
    *(
        b"\n",
        b"\t",
        b"\xff",
        b"&a ",
        b"*a",
        b"<<: ",
        b"? ",
        b"!!int ",
        b"!!bool ",
        b"!!set ",
        b"!!timestamp ",
    ),
]


def mutants(originals, count):
    rng = random.Random(0)
    for _ in range(count):
        data = bytearray(rng.choice(originals))
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(data) + 1)
            donor = rng.choice(originals)
            if rng.random() < 0.5:  # At a word.
                start = data.find(b" ", start) + 1
            copied = donor[(at := rng.randrange(len(donor))) : at + rng.randint(1, 20)]
            data[start : start + rng.choice([0, 1, 1, 4])] = rng.choice(
                [b"", rng.randbytes(1), copied, *rng.sample(ODD, 3)]
            )
        yield bytes(data)


def survive(read, inputs, refusal=InputError):
    """Both outcomes must occur, or the damage tests nothing."""
    outcomes = set()
    for given in inputs:
        try:
            with warnings.catch_warnings(action="ignore"):
                read(given)
            outcomes.add("read")
        except refusal:
            outcomes.add("refused")
        except Exception as error:
            error.add_note(f"The input was {given!r:.600}")
            raise
    assert outcomes == {"read", "refused"}


def test_formulas():
    originals = [b'G (held(cube) -> X[!] !touch("a b", table)) & F a', b"a U (b xor [] <> c) || 1 W 0"]
    survive(lambda data: parse_formula(data.decode(errors="replace")), mutants(originals, 3000))


@pytest.mark.slow
def test_sentences(monkeypatch):
    monkeypatch.setattr(parser, "Lexicon", cache(parser.Lexicon))
    originals = [
        b"film six Nova Carters for 20 seconds in a 100-rack warehouse at 1280x720",
        b"200 episodes of a Franka stacking cubes with a wrist camera, as LeRobot, seed 3",
    ]
    survive(lambda data: simstrata.parse_sentence(data.decode(errors="replace")), mutants(originals, 200))


def test_configs(tmp_path):
    originals = [
        b"task: pick_cube\nresolution: 64x48\nlayers: [rgb, ids]\nsafety: G a\noptions: {size: 0.04}\n"
        b"camera:\n  side: &a {position: [1, 0, 1], look_at: [0, 0, 0], stride: 2}\n  other: *a\n"
        b"effects: {distortion: [0.1, 0], noise: 2}\nrandomise: {lights: true, seed: 3}\n",
        b'{"task": "pick_cube", "episodes": 3, "randomise": "visual", "name": "\\u00e9", "workers": 2}',
    ]

    def read(data):
        (tmp_path / "config").write_bytes(data)
        validate_command_settings(
            CollectSettings, gather_settings(CollectSettings, tmp_path / "config", {}, ())
        )

    survive(read, mutants(originals, 1000))


@pytest.mark.slow
@pytest.mark.parametrize("damaged", ["map.yaml", "map.pgm", "map.png"])
def test_maps(tmp_path, damaged):
    image = "map.png" if damaged == "map.png" else "map.pgm"
    Image.fromarray(np.arange(0, 240, 4, dtype=np.uint8).reshape(6, 10)).save(tmp_path / image)
    (tmp_path / "map.yaml").write_text(
        f"image: {image}\nresolution: 0.05\norigin: [-1, 2, 0]\nnegate: 0\nmode: scale\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.2\n"
    )

    def read(data):
        (tmp_path / damaged).write_bytes(data)
        read_map(tmp_path)

    survive(read, mutants([(tmp_path / damaged).read_bytes()], 400))


def test_pickles():
    """Its callers turn any exception into a refusal, so this looks for crashes and for hunger."""
    value = {
        "a": np.arange(4.0),
        "b": [np.float32(2), (1, "x")],
        "c": np.array([b"jpeg", None], dtype=object),
    }
    originals = [pickle.dumps(value, protocol) for protocol in (3, 4, 5)]
    assert all(read_plain_pickle(data)["c"][0] == b"jpeg" for data in originals)

    def read(data):
        try:
            read_plain_pickle(data)
        except (MemoryError, RecursionError, SystemError):
            raise
        except Exception as error:
            raise InputError from error

    survive(read, mutants(originals, 3000))


@pytest.mark.slow
def test_episode_files(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "run")

    def read(damage):
        damage[0].write_bytes(damage[1])
        with simstrata.open_dataset(run)[0] as episode:
            camera = episode.cameras[0]
            episode.rgb(camera, 0), episode.flow(camera, 0), episode.normals(camera, 0), episode.contacts()
            episode.mask(camera, 0, "object", amodal=True), episode.state, episode.events

    def damages():
        for file in sorted(path for path in run.rglob("*") if path.is_file()):
            whole = file.read_bytes()
            yield from (
                (file, data) for data in (*mutants([whole], 60), b"", whole[: len(whole) // 2], whole)
            )

    survive(read, damages(), SimstrataError)


def test_small_files_that_would_swell_are_refused():
    laughs = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
    with pytest.raises(InputError, match="aliases make more than"):
        parse_settings(laughs, "file")
    with pytest.raises(InputError, match="50 levels"):
        parse_settings("[" * 100_000, "file")
    doubled = ()
    for _ in range(40):
        doubled = (doubled, doubled)
    for data in (
        pickle.dumps(doubled),
        b"\x80\x04)" + b"\x85" * 10**6 + b".",
        b"\x80\x04)r\xff\xff\xff\x7f.",
    ):
        with pytest.raises(pickle.UnpicklingError):
            read_plain_pickle(data)
