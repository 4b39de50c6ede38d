import json
import os
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.stats import binomtest
from toys import EDGE, HALF, Drop, collect_drops, read

import simstrata
from simstrata.analysis.report.advice import AttemptStarts, advise


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def of_class(self, name):
        return [attributes for _, attributes in self.tags if attributes.get("class") == name]


@pytest.mark.slow
def test_a_range_that_is_too_wide_shows_in_the_counts_the_plot_and_the_advice(tmp_path, cli):
    summary = collect_drops(tmp_path, 25, Drop(x=(-0.9, 0.9)), render=False, max_attempts=200)
    ran = cli("report", summary.path)
    assert ran.code == 0 and "Too wide: with the x of box" in ran.out
    (figures,) = read(summary.path / "report.json")["runs"]
    page = Page(summary.path / "report.html")
    failed = summary.n_attempts - 25
    assert {name: cause["count"] for name, cause in figures["rejections"].items()} == summary.rejections
    interval = binomtest(25, summary.n_attempts).proportion_ci(method="wilson")
    assert figures["interval"] == pytest.approx(list(interval)) and f"{interval.low:.1%}" in page.text
    (window,) = figures["windows"]
    assert -EDGE < window["low"] < -EDGE + 0.1 and EDGE - 0.1 < window["high"] < EDGE
    assert (len(page.of_class("kept")), len(page.of_class("failed"))) == (25, failed)
    (box,) = page.of_class("window")
    assert all(
        -0.2 < float(dot["cx"]) - float(box["x"]) < float(box["width"]) + 0.2 for dot in page.of_class("kept")
    )
    assert "state only" in page.text


def attempts(kept_if, spread=0.3, count=200, seed=0):
    rng = np.random.default_rng(seed)
    made = AttemptStarts(robots={"arm"})
    for x, y, luck in rng.uniform(-1, 1, (count, 3)):
        starts = {"cup": [spread * x, spread * y, 0, 1, 0, 0, 0], "arm": [0, 0, 0, 1, 0, 0, 0]}
        made.add(starts, bool(kept_if(x, y, luck)))
    return made


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (attempts(lambda x, y, luck: True), "room to be wider"),
        (attempts(lambda x, y, luck: True, count=5), "too few to judge"),
        (
            attempts(lambda x, y, luck: True, spread=0.002),
            "Too narrow: no start position varies by more than 4 mm",
        ),
        (attempts(lambda x, y, luck: False), "No start succeeded"),
        (
            attempts(lambda x, y, luck: x < 0 and y > -0.5),
            r"Too wide: with the x of cup.*Within that, with the y",
        ),
        (attempts(lambda x, y, luck: np.hypot(x, y) < 0.8), r"distance of cup to arm from \S+ to 0.2[34]"),
    ],
)
def test_advice(made, expected):
    assert re.search(expected, " ".join(advise(made)[0]))


def test_failures_by_chance_rarely_get_advice_on_ranges():
    advice = [advise(attempts(lambda x, y, luck: luck > -0.3, seed=seed))[0] for seed in range(100)]
    assert sum("no pattern" in lines[0] for lines in advice) >= 97


def test_lengths_jerk_forces_and_disk_use_are_the_episodes_own(panda_run, drop_run, tmp_path):
    (figures,) = simstrata.report(panda_run, tmp_path).runs
    episode = simstrata.open_dataset(panda_run)[0]
    q = episode.state[:, :7]
    jerk = (q[3:] - 3 * q[2:-1] + 3 * q[1:-2] - q[:-3]) * 30**3
    assert figures.seconds.median == pytest.approx(episode.time[-1])
    assert (figures.jerk_peak.most, figures.jerk_rms.most) == pytest.approx(
        (abs(jerk).max(), (jerk**2).mean() ** 0.5)
    )
    net = {}
    for row in episode.step_contacts().to_pylist():
        if row["entity_b"] == "panda":
            key = row["frame"], row["step"], row["body_b"]
            net[key] = net.get(key, 0) + np.array(row["force"])
    assert figures.peak_force["cube / panda"].most == pytest.approx(max(map(np.linalg.norm, net.values())))
    assert figures.disk_bytes["video"] == sum(path.stat().st_size for path in episode.path.glob("video/*"))
    (dropped,) = simstrata.report(drop_run / "episode_000001", tmp_path).runs
    assert (
        dropped.jerk_rms is None and dropped.peak_force["box / table"].least > 1000 * (2 * HALF) ** 3 * 9.81
    )


def test_one_page_for_many_runs_needs_nothing_else_and_keeps_text_as_text(drop_run, tmp_path):
    name = "<b>Tom & 'Jerry\""
    shutil.copytree(drop_run, tmp_path / name)
    collect_drops(tmp_path, 1, Drop(x=(1, 2)), name="nothing kept")
    failures = [
        failure | {"error": "</td><script>go()</script>"} for failure in read(drop_run / "failures.json")
    ]
    (tmp_path / name / "failures.json").write_text(json.dumps(failures))
    page = Page(simstrata.report(tmp_path).page)
    assert name in page.text and "<script>go()" in page.text and "No start succeeded" in page.text
    assert not {"script", "link"} & {tag for tag, _ in page.tags}
    sources = [
        value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")
    ]
    assert all(source.startswith(("data:image/jpeg", "#")) for source in sources)
    assert sum(tag == "img" for tag, _ in page.tags) == 4


def test_damage_and_a_lagging_account_do_not_flatter_the_yield(drop_copy, cli):
    attempts = read(drop_copy / "summary.json")["n_attempts"]
    (drop_copy / "failures.json").write_text("[]")
    os.truncate(drop_copy / "episode_000000/labels/front.h5", 9)
    ran = cli("report", drop_copy, "--json")
    (figures,) = json.loads(ran.out)["runs"]
    assert ran.code == 1 and "truncated" in figures["faults"][0]
    assert (figures["n_episodes"], figures["n_attempts"]) == (2, attempts) and attempts > 3
