"""The teleop page and the guided flow, in real Chromium. Images go to SIMSTRATA_TEST_SCREENSHOTS."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from browsing import PATIENCE, serving, until
from emulators import So101
from formats.loaders.asking import ask
from operators import expert_actions

import simstrata
from simstrata.geometry.poses import to_matrix
from simstrata.web.flow_generation import GenerationStep

pytestmark = pytest.mark.slow

GAMEPAD = """
const buttons = Array.from({ length: 17 }, () => ({ pressed: false, value: 0 }));
window.pad = { mapping: "standard", axes: [0, 0, 0, 0], buttons };
navigator.getGamepads = () => [null, window.plugged ? window.pad : null];
"""


@pytest.fixture(autouse=True)
def small_window(request):
    """Without a GPU, painting a large one is most of these tests' cost."""
    if "page" in request.fixturenames and not os.environ.get("SIMSTRATA_TEST_SCREENSHOTS"):
        request.getfixturevalue("page").set_viewport_size({"width": 900, "height": 560})


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def image(page, name):
    if folder := os.environ.get("SIMSTRATA_TEST_SCREENSHOTS"):
        page.wait_for_timeout(500)
        page.screenshot(path=Path(folder, f"{name}.png"))


def press(page, name):
    page.get_by_role("button", name=re.compile(f"^{name}")).locator("visible=true").first.click()


def seconds(page):
    return float(page.locator("#clock").inner_text().split()[0])


def record_for(page, more):
    wanted = seconds(page) + more
    until(lambda: seconds(page) >= wanted, page)


@pytest.fixture
def patient_server(monkeypatch, tmp_path):
    """Makes the servo SDK of a server that this test starts wait for the emulator.

    A servo answers within milliseconds. The emulator is a thread of pytest's process, which a busy machine
    can hold up for a second. The server would then take the arm for unplugged, and pause or refuse to start.
    """
    (folder := tmp_path / "startup").mkdir()
    (folder / "sitecustomize.py").write_text(
        f"from scservo_sdk import port_handler\nport_handler.LATENCY_TIMER = {1000 * PATIENCE}\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def tool_moves(episode):
    parts = episode.scene.robots[0].arm
    places = (to_matrix(episode.pose(parts.hand)) @ to_matrix(parts.hand_from_tool))[:, :3, 3]
    return places[-1] - places[0]


def test_keys_record_an_episode_and_the_prompt_stays_text(page, tmp_path):
    prompt = "<img src=x onerror=alert(1)> & lift"
    task = tmp_path / "mine.py"
    task.write_text(
        "from simstrata.tasks import pick_cube\n"
        "class Mine(pick_cube.PickCube):\n    name = 'mine'\n"
        f"    def prompt(self, world): return {prompt!r}\n"
    )
    command = [sys.executable, "-m", "simstrata", "teleop", "--task", task, "--out", tmp_path, "--json"]
    command += ["--resolution", "64x48", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            page.goto(next(line for line in process.stderr if line.startswith("Open ")).split()[1])
            expect(page.locator("#phase")).to_have_text("Ready")
            expect(page.locator("#prompt")).to_have_text(prompt)
            expect(page.locator("#fault")).to_be_empty()
            until(lambda: page.evaluate("[...document.images].every((image) => image.naturalWidth)"), page)
            # A key counts even if the page had fallen silent, as it does behind a window or under load.
            page.evaluate("document.hasFocus = () => false")
            expect(page.locator("#fault")).to_contain_text("does not have the focus")
            page.keyboard.press("b")
            page.wait_for_timeout(200)
            page.evaluate("delete document.hasFocus")
            page.keyboard.down("ArrowLeft")
            record_for(page, 0.6)
            page.keyboard.up("ArrowLeft")
            page.keyboard.press("Space")
            record_for(page, 0.6)
            page.keyboard.press("c")
            page.keyboard.down("y")
            record_for(page, 0.6)
            image(page, "teleop")
            page.keyboard.press("r")
            page.keyboard.up("y")
            expect(page.locator("#phase")).to_have_text("Paused")
            # A page that stalled says Paused too, before the roll back has reached it.
            expect(page.locator("#advice")).to_contain_text("Rolled back")
            expect(page.locator("#marks")).to_have_text(page.locator("#clock").inner_text())
            press(page, "Mark as success")
            expect(page.locator("#phase")).to_have_text("Marked as a success")
            image(page, "teleop_ended")
            page.keyboard.press("Enter")
            expect(page.locator("#phase")).to_have_text("Ready")
            page.keyboard.press("q")
            result = json.loads(process.communicate(timeout=PATIENCE)[0])
        finally:
            process.kill()
    assert process.returncode == 0 and result["runs"][0]["n_success"] == 1 and simstrata.validate(tmp_path).ok
    episode = simstrata.open_dataset(tmp_path)[0]
    moved = tool_moves(episode)
    assert (
        moved[1] < -0.05 and abs(moved[2]) < 0.01
    )  # The view faces the arm, so its left is the arm's right.
    assert episode.state[-1, -1] < 0.01 and episode.rgb("front", 0).shape == (48, 64, 3)


def test_a_gamepad_drives_the_so101_and_pauses_it_when_unplugged(page, tmp_path):
    def tap(button):
        for pressed in (True, False):
            page.evaluate(
                f"pad.buttons[{button}] = {json.dumps({'pressed': pressed, 'value': int(pressed)})}"
            )
            page.wait_for_timeout(300)

    page.add_init_script(GAMEPAD)
    with serving(
        "teleop", "--task", "cube_to_box", "--device", "gamepad", "--out", tmp_path, "--no-render"
    ) as url:
        page.goto(url)
        expect(page.locator("#fault")).to_contain_text("No gamepad")
        page.evaluate("window.plugged = true; pad.axes = [0.1, -0.1, 0, -0.5]")  # The left stick only drifts.
        expect(page.locator("#fault")).to_be_empty()
        tap(9)
        record_for(page, 0.5)
        page.evaluate("window.plugged = false")
        expect(page.locator("#fault")).to_contain_text("No gamepad")
        image(page, "teleop_gamepad")
        stopped = seconds(page)
        page.wait_for_timeout(500)
        assert seconds(page) == stopped
        page.keyboard.press("s")
        expect(page.locator("#phase")).to_have_text("Marked as a success")
        page.keyboard.press("Enter")
        expect(page.locator("#count")).to_have_text("1 kept")
    moved = tool_moves(simstrata.open_dataset(tmp_path)[0])
    assert moved[2] > 0.02 and np.abs(moved[:2]).max() < 0.01


def test_the_flow_keeps_a_take_through_next_finish_a_reload_and_a_restart(page, tmp_path):
    arguments = ("ui", "--out", tmp_path, "--resolution", "64x48")
    with serving(*arguments) as url:
        page.goto(url)
        expect(page.locator("#readiness")).to_have_text("Ready")
        press(page, "Next")
        page.locator("#to-record").dblclick()
        expect(page.locator("#phase")).to_have_text("Ready")
        expect(page.locator("#fault")).to_be_empty()
        page.keyboard.press("b")
        record_for(page, 0.5)
        page.keyboard.press("n")
        expect(page.locator("#advice")).to_contain_text("discard it to move on")
        recorded = page.locator("#clock").inner_text()
        image(page, "flow_next")
        page.reload()
        expect(page.locator("#clock")).to_have_text(recorded)
        page.keyboard.press("q")
        expect(page.locator("#welcome-title")).to_have_text("A recording was left unfinished")
        image(page, "flow_finished")
    with serving(*arguments) as url:
        page.goto(url)
        press(page, "Go on with it")
        expect(page.locator("#clock")).to_have_text(recorded)
        press(page, "Mark as success")
        press(page, "Finish")
        expect(page.locator("#review-title")).to_have_text("1 demonstration recorded")
    assert [path.name for path in tmp_path.glob("project_*")] == ["project_001"]


def test_a_low_success_rate_gets_advice(tmp_path):
    source = simstrata.collect("cube_to_box", 1, tmp_path, render=False, workers=0).path
    generation = GenerationStep()
    far = {"cube_x": (0.5, 0.6)}
    generation.run(source, tmp_path / "generated", 2, {"options": far, "render": False, "workers": 0})
    state = generation.state
    assert (state["kept"], state["running"]) == (0, False) and state["attempts"] >= 5
    assert "Narrow the ranges" in state["advice"][0] and "beyond reach" in state["advice"][1]


def test_the_flow_goes_from_calibration_to_a_dataset_that_lerobot_opens(page, patient_server, tmp_path):
    errors = (9, -12, 10, 7, -15)
    out = tmp_path / "projects"
    ranges = {"cube_x": (0.17, 0.21), "box_y": (0.11, 0.15)}
    actions = expert_actions("cube_to_box", tmp_path / "expert", **ranges)
    journal = out / "project_001/recorded/.takes/attempt_000000.jsonl"
    arguments = ("--out", out, "--resolution", "96x72")
    rows_seen = set()

    def act():
        """The hand takes one step for each new row that it sees, so a late emulator skips no motion."""
        rows_seen.add(journal.read_bytes().count(b'"step"') if journal.exists() else 0)
        action = actions[min(len(rows_seen), len(actions)) - 1]
        arm.hold(action[:-1], action[-1] / 0.14975)

    def fill(label, value):
        page.get_by_label(label, exact=True).fill(str(value))
        page.get_by_label(label, exact=True).press("Tab")

    with So101(tmp_path, errors) as arm:
        with serving("ui", *arguments) as url:
            page.goto(url)
            page.click("#device-so101")
            expect(page.locator("#readiness")).to_contain_text("Not connected")
            page.fill("#serial", str(tmp_path / "none"))
            press(page, "Connect")
            expect(page.locator("#readiness")).to_contain_text("no such port")
            page.fill("#serial", arm.port)
            press(page, "Connect")
            expect(page.locator("#readiness")).to_have_text("Ready")
            image(page, "flow_device")
            press(page, "Next")

            expect(page.locator("#calibrate-title")).to_have_text("Hold still")  # After 3 s, by itself.
            arm.hold([0, 0, 0.3, 0, 0], 1)
            expect(page.locator("#doubts")).to_contain_text("elbow_flex moved by 17°")
            image(page, "flow_averaging")
            arm.hold([0] * 5, 1)
            press(page, "Re-record")
            expect(page.locator("#doubts")).to_be_empty()
            expect(page.locator("#calibrate-title")).to_have_text("Look over the offsets")
            wrist = page.get_by_label("Offset of wrist_roll")
            now = page.locator("#offsets td").last
            assert float(wrist.input_value()) == pytest.approx(-15, abs=0.1)
            fill("Offset of wrist_roll", 25)
            expect(now).to_have_text("-40°")
            image(page, "flow_offsets")
            press(page, "Reset")
            expect(now).to_have_text("0°")
            press(page, "Apply")
            arm.before_read = act
            expect(now).to_have_text("-87°")
            image(page, "flow_check")
            press(page, "It follows")

            outline = page.locator("#previews path.cube").first
            drawn = outline.get_attribute("d")
            fill("cube_x from", 30)
            expect(page.locator("#cautions")).to_contain_text("a range is [low, high]")
            expect(page.locator("#to-record")).to_be_disabled()
            fill("cube_x to", 55)
            expect(page.locator("#cautions")).to_contain_text("beyond the reach")
            assert outline.get_attribute("d") != drawn
            image(page, "flow_settings_far")
            for key, ends in ranges.items():
                fill(f"{key} from", round(100 * ends[0])), fill(f"{key} to", round(100 * ends[1]))
            expect(page.locator("#cautions")).to_be_empty()
            image(page, "flow_settings")
            press(page, "Record")
            expect(page.locator("#phase")).to_have_text("Ready")
            page.keyboard.press("b")
            record_for(page, 0.2)
            page.keyboard.press("b")
            expect(page.locator("#phase")).to_have_text("Paused")
            paused = seconds(page)
        saved = yaml.safe_load((tmp_path / "simstrata/devices/so101.yaml").read_text())
        assert saved["offsets_degrees"] == pytest.approx(errors, abs=0.1) and saved["serial"] == arm.port
        actions = np.concatenate([actions[[0] * round(30 * paused + 3)], actions])

        with serving("ui", *arguments) as url:
            page.goto(url)
            expect(page.locator("#welcome-title")).to_have_text("A recording was left unfinished")
            expect(page.get_by_role("button", name="Start fresh")).to_be_visible()
            image(page, "flow_welcome")
            press(page, "Go on with it")
            expect(page.locator("#phase")).to_have_text("Paused")
            assert seconds(page) == paused
            until(lambda: page.evaluate("document.querySelector('.stage img').naturalWidth"), page)
            image(page, "flow_paused")
            page.keyboard.press("b")
            expect(page.locator("#phase")).to_have_text("Goal reached")
            image(page, "flow_goal")
            press(page, "Keep")
            expect(page.locator("#review-title")).to_have_text("1 demonstration recorded")
            until(lambda: int(page.locator("#scrub").input_value()) > 0, page)
            page.locator("#scrub").fill("150")
            expect(page.locator("#film-time")).to_contain_text("5.0 of")
            image(page, "flow_recorded")

            press(page, "Generate")
            page.fill("#count-wanted", "0")
            page.click("#go")
            expect(page.locator("#error")).to_contain_text("greater than 0")
            page.fill("#count-wanted", "15")
            page.fill("#workers", "1")
            page.click("#go")
            expect(page.locator("#figures")).to_contain_text(re.compile("^[2-9] of 15"))
            expect(page.locator("#stages li")).to_have_count(4)
            image(page, "flow_generating")
            press(page, "Stop")
            expect(page.locator("#review-text")).to_contain_text("Stopped early")
            generated = simstrata.open_dataset(out / "project_001/generated_001")
            expect(page.locator("#review-title")).to_have_text(f"{len(generated)} episodes generated")
            page.locator("#episodes button").last.click()
            page.locator("#scrub").fill("100")
            press(page, "Export to LeRobot")
            expect(page.locator("#exported")).to_contain_text("project_001/lerobot/generated_001")
            image(page, "flow_results")
    assert 2 <= len(generated) < 15 and generated[0].meta["options"]["cube_x"] == [0.17, 0.21]
    if not (loaders := os.environ.get("SIMSTRATA_TEST_LOADERS")):
        pytest.skip("All but the last check has passed: SIMSTRATA_TEST_LOADERS is not set.")
    root = str(out / "project_001/lerobot/generated_001")
    loaded = ask(loaders, "v3", "load", [root])[root]["pyav"]
    assert loaded["frames"] == sum(map(len, generated)), loaded
    first = loaded["episodes"][1][0]
    assert first["observation.state"][:5] == pytest.approx(np.degrees(generated[1].state[0, :5]), abs=1e-3)
    assert first["observation.images.top"].shape == (3, 72, 96)
    assert first["task"] == "Put the red cube into the blue box."
