"""Driving in real time: the session alone, and its page in a browser."""

import numpy as np
import pytest
from browsing import image_of, serving, until

import simstrata
from simstrata.runs.drive import drive_settings
from simstrata.teleop.drive_session import DriveSession


def sit(out, script, sticks=(1, 0), **settings):
    """`script` is given the session, and is resumed after each of its turns."""
    given = {"scenario": "keyboard", "racks": 4, "out": out, "render": False, "workers": 0} | settings
    session = DriveSession(
        drive_settings(given), lambda device: sticks, pace=lambda seconds: next(steps, None)
    )
    steps = script(session)
    return session.run()


def say(session, command, then, **more):
    session.command(command, more)
    yield
    while session.status["phase"] != then:
        yield


@pytest.mark.slow
def test_what_is_stored_is_what_was_driven(tmp_path):
    seen = {}

    def script(session):
        yield from say(session, "start", "recording")
        yield from say(session, "discard", "ready")
        yield from say(session, "start", "recording")
        while session.status["seconds"] < 0.99:
            yield
        seen[round(session.status["seconds"] * 30)] = session.snapshot.poses
        yield from say(session, "stop", "ready")
        yield from say(session, "choose", "ready", robot="/etc/passwd", scenario="random_acceleration")
        assert session.status["choice"]["robot"] == "carter"
        yield from say(session, "choose", "failed", robot="spot")
        assert "spot-policy" in session.status["message"]
        yield from say(session, "choose", "ready", robot="jetbot", scene="office")
        yield from say(session, "start", "recording")
        yield from say(session, "finish", "finished")

    summaries = {summary.path.name: summary for summary in sit(tmp_path, script, (0.3, 1))}
    assert summaries["jetbot_office_random_acceleration_teleop"].n_success == 1
    assert summaries["carter_warehouse_keyboard"].rejections == {"discarded": 1}
    episode = simstrata.open_dataset(tmp_path / "carter_warehouse_keyboard")[0]
    assert np.array_equal(episode.link_poses(30), seen[30]) and episode.actions[25].tolist() == [0.3, 1]
    assert (episode.meta["driver"], episode.meta["details"]["end"]) == ("teleop", "stopped")


def test_a_crash_is_set_aside_and_an_interrupted_drive_is_kept(tmp_path):
    def script(session):
        yield from say(session, "start", "recording")
        while session.status["phase"] == "recording" or session.status["saving"]:
            yield
        assert "touched" in session.status["message"]
        yield from say(session, "start", "recording")
        yield from range(5)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sit(tmp_path, script)
    (summary,) = sit(tmp_path, lambda session: iter(()), episodes=1)
    assert (summary.n_success, summary.rejections) == (1, {"collision": 1})
    assert simstrata.open_dataset(summary.path)[0].meta["details"]["end"] == "interrupted"
    assert (summary.path / "rejected/attempt_000000/meta.json").exists()


def test_python_cannot_steer_by_hand(tmp_path):
    with pytest.raises(simstrata.InputError, match="simstrata drive --scenario gamepad"):
        simstrata.drive(scenario="gamepad", out=tmp_path)


PAD = """const buttons = Array(16).fill({value: 0, pressed: false});
window.pad = {mapping: "standard", axes: [0, 0, 0, 0], buttons};
navigator.getGamepads = () => [pad];"""


@pytest.mark.slow
def test_a_person_drives_with_the_keys_and_then_a_gamepad(page, tmp_path):
    def drive_until(speeds):
        until(lambda: page.inner_text("#phase") == "Ready", page)
        page.click("#do-start")
        until(lambda: page.inner_text("#speeds") == speeds, page)
        page.click("#do-stop")
        until(lambda: page.inner_text("#count") == "1 kept", page)

    flags = ["--racks", 4, "--no-render", "--workers", 0, "--out", tmp_path]
    with serving("drive", "--scenario", "keyboard", *flags) as url:
        page.add_init_script(PAD)
        page.goto(url)
        until(
            lambda: page.inner_text("#phase") == "Ready" and image_of(page.locator("#chase")).std() > 10,
            page,
        )
        until(lambda: (np.abs(image_of(page.locator("#map")) - (224, 64, 43)).max(2) < 20).any(), page)
        page.keyboard.down("a")
        drive_until("0.00 m/s, 1.00 rad/s")
        page.keyboard.up("a")
        page.select_option("#scenario", "gamepad")
        until(lambda: "gamepad" in page.inner_text("#about"), page)
        page.evaluate("pad.axes = [0, 0, 1, 0]")
        drive_until("0.00 m/s, -1.00 rad/s")
    for name, side in (("keyboard", 1), ("gamepad", -1)):
        episode = simstrata.open_dataset(tmp_path / f"carter_warehouse_{name}")[0]
        assert (side * episode.velocity("carter")[:, 5]).max() > 0.9
