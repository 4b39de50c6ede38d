"""LeRobot datasets read from the format's description alone, with pyarrow and av."""

import io
import json

import av
import numpy as np
import pyarrow.parquet as pq
from PIL import Image


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Plain:
    def __init__(self, root):
        self.root = root
        self.info = json.loads((root / "meta/info.json").read_text())
        self.is_v3 = self.info["codebase_version"] == "v3.0"
        self.rows = self._tables("data/*/*.parquet")
        self.episodes = (
            self._tables("meta/episodes/*/*.parquet") if self.is_v3 else lines(root / "meta/episodes.jsonl")
        )
        tasks = self._tables("meta/tasks.parquet") if self.is_v3 else lines(root / "meta/tasks.jsonl")
        self.prompts = [task["task"] for task in tasks]

    def _tables(self, pattern):
        return [row for path in sorted(self.root.glob(pattern)) for row in pq.read_table(path).to_pylist()]

    def column(self, key, episode=None):
        return np.array([row[key] for row in self.rows if episode in (None, row["episode_index"])])

    def prompt(self, episode):
        (number,) = set(self.column("task_index", episode))
        return self.prompts[number]

    def stats(self):
        return json.loads((self.root / "meta/stats.json").read_text())

    def video(self, key, episode):
        """Its file, and the seconds at which the episode starts there."""
        line = self.episodes[episode]
        template = self.info["video_path"]
        if not self.is_v3:
            return self.root / template.format(
                episode_chunk=episode // 1000, video_key=key, episode_index=episode
            ), 0
        place = {name: line[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
        return self.root / template.format(video_key=key, **place), line[f"videos/{key}/from_timestamp"]

    def images(self, key, episode):
        if self.info["features"][key]["dtype"] == "image":
            return np.array([Image.open(io.BytesIO(image["bytes"])) for image in self.column(key, episode)])
        path, start = self.video(key, episode)
        times, images = zip(*decoded(path), strict=True)
        misses = np.abs(start + self.column("timestamp", episode)[:, None] - np.array(times))
        assert misses.min(1).max() < 1e-4
        return np.array(images)[misses.argmin(1)]


def decoded(path):
    with av.open(str(path)) as video:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]


def stored_images(episode, camera, layer="composite"):
    return np.array([image for _, image in decoded(episode.path / f"video/{layer}_{camera}.mp4")])


def assert_exact_stats(dataset):
    """Those of every numeric feature, against the rows."""
    checks = {"min": np.min, "max": np.max, "mean": np.mean, "std": np.std}
    if dataset.is_v3:
        checks |= {f"q{q:02d}": lambda v, axis, q=q: np.percentile(v, q, axis) for q in (1, 10, 50, 90, 99)}
        groups = [(None, dataset.stats())]
    else:
        groups = [
            (line["episode_index"], line["stats"])
            for line in lines(dataset.root / "meta/episodes_stats.jsonl")
        ]
        assert len(groups) == len(dataset.episodes)
    for episode, stats in groups:
        for key, feature in dataset.info["features"].items():
            if feature["dtype"] not in ("video", "image", "string"):
                values = dataset.column(key, episode).reshape(-1, *feature["shape"])
                assert stats[key]["count"] == [len(values)]
                for name, statistic in checks.items():
                    np.testing.assert_allclose(stats[key][name], statistic(values, axis=0), 1e-9, 1e-9)
