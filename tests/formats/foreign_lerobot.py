"""Small LeRobot v2 datasets as other programs write them, made with pyarrow and av alone."""

import json

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from samples import barcode, code

TOP = "observation.images.top"
ROWS = 4
FPS = 10


def write_video(path, numbers, codec="libx264", rate=FPS, first=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as video:
        stream = video.add_stream(codec, rate, width=64, height=48)
        for place, number in enumerate(numbers, first):
            frame = av.VideoFrame.from_ndarray(barcode(number))
            frame.pts = place
            video.mux(stream.encode(frame))
        video.mux(stream.encode())


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def state(episode):
    return episode + np.arange(ROWS * 3).reshape(ROWS, 3) / 16


def video_path(root, episode):
    return root / f"videos/chunk-{episode // 1000:03d}/{TOP}/episode_{episode:06d}.mp4"


def foreign(root, tasks=("go",), episodes=(0,), columns=None, features=None, info=None, listed=None):
    """Write a dataset. `columns` and `features` replace the usual ones, and None among them removes one."""

    def present(values):
        return {key: value for key, value in values.items() if value is not None}

    for place, episode in enumerate(episodes):
        usual = {
            "observation.state": state(episode).tolist(),
            "action": (-state(episode)).tolist(),
            "timestamp": np.arange(ROWS) / FPS,
            "frame_index": np.arange(ROWS),
            "episode_index": [episode] * ROWS,
            "index": np.arange(ROWS) + place * ROWS,
            "task_index": [0] * ROWS,
        }
        path = root / f"data/chunk-{episode // 1000:03d}/episode_{episode:06d}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(present(usual | (columns or {}))), path)
        write_video(video_path(root, episode), [code(episode % 8, row) for row in range(ROWS)])
    declared = {TOP: {"dtype": "video", "shape": [48, 64, 3]}}
    declared |= {key: {"dtype": "float32", "shape": [3]} for key in ("observation.state", "action")}
    records = [{"episode_index": n, "tasks": list(tasks), "length": ROWS} | (listed or {}) for n in episodes]
    write_lines(root / "meta/episodes.jsonl", records)
    write_lines(root / "meta/tasks.jsonl", [{"task_index": n, "task": t} for n, t in enumerate(tasks)])
    facts = {
        "codebase_version": "v2.1",
        "robot_type": "so-100, so-100",
        "total_episodes": len(episodes),
        "total_frames": len(episodes) * ROWS,
        "fps": float(FPS),
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        "features": present(declared | (features or {})),
    }
    (root / "meta/info.json").write_text(json.dumps(facts | (info or {})))
    return root
