"""Runs in a loader's own environment, and knows nothing of simstrata: `judge.py COMMAND REQUEST ANSWER`.

The request and the answer are pickles of plain values and arrays.
"""

import os
import pickle
import sys
import time
import traceback
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

IS_V3 = version("lerobot") != "0.3.3"
DECODERS = ["pyav", *(["torchcodec"] if find_spec("torchcodec") else [])]


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value.numpy() if isinstance(value, torch.Tensor) else value


def load(roots):
    """For each dataset and decoder: the first, middle and last frame of every episode, or the traceback."""
    return {root: {decoder: _load(root, decoder) for decoder in DECODERS} for root in roots}


def _load(root, decoder):
    try:
        dataset = LeRobotDataset("x/y", root=root, video_backend=decoder)
        episodes = []
        for number in range(dataset.num_episodes):
            line = dataset.meta.episodes[number]
            first = line["dataset_from_index"] if IS_V3 else int(dataset.episode_data_index["from"][number])
            rows = (0, line["length"] // 2, line["length"] - 1)
            episodes.append({row: plain(dataset[first + row]) for row in rows})
        return {"frames": len(dataset), "episodes": episodes, "stats": plain(dataset.meta.stats)}
    except Exception:
        return traceback.format_exc()


def write(requests):
    """Datasets by lerobot's own writer. Gives the CPU seconds that each took, with its children's."""
    return [_write(**request) for request in requests]


def _write(root, fps, features, episodes, resume=False, **options):
    """An episode is a prompt, and by key the array of its rows."""
    started = sum(os.times()[:4])
    if resume:
        dataset = (LeRobotDataset.resume if IS_V3 else LeRobotDataset)("x/y", root=root)
    else:
        dataset = LeRobotDataset.create(
            "x/y", fps, features=features, root=root, robot_type="panda", **options
        )
    for prompt, columns in episodes:
        for values in zip(*columns.values(), strict=True):
            frame = dict(zip(columns, values, strict=True))
            dataset.add_frame(*([frame | {"task": prompt}] if IS_V3 else [frame, prompt]))
        dataset.save_episode()
    if IS_V3:
        dataset.finalize()
    return sum(os.times()[:4]) - started


def robomimic(path):
    """Samples of the training and validation sets and of one prompt, by robomimic's own dataset class."""
    from robomimic.utils import obs_utils
    from robomimic.utils.dataset import SequenceDataset

    keys = {"low_dim": ["state", "robot0_eef_pos"], "rgb": ["wrist_image"]}
    obs_utils.initialize_obs_utils_with_obs_specs({"obs": keys})
    answer = {}
    for split in ("train", "valid", "prompt_1_train"):
        dataset = SequenceDataset(
            path,
            keys["low_dim"] + keys["rgb"],
            ["actions", "rewards", "dones"],
            seq_length=2,
            hdf5_cache_mode="low_dim",
            filter_by_attribute=split,
        )
        answer[split] = {"demos": dataset.demos, "frames": len(dataset), "sample": dataset[5]}
    return answer


def seek(request):
    """For each dataset and decoder: CPU milliseconds for a sample at random, with all its images."""
    torch.set_num_threads(1)
    answer = {}
    for root in request["roots"]:
        for decoder in DECODERS:
            dataset = LeRobotDataset("x/y", root=root, video_backend=decoder)
            dataset[0]
            started = time.process_time()
            for index in np.random.default_rng(0).integers(len(dataset), size=request["samples"]).tolist():
                dataset[index]
            answer[root, decoder] = 1000 * (time.process_time() - started) / request["samples"]
    return answer


if __name__ == "__main__":
    command, request, answer = sys.argv[1:]
    with open(request, "rb") as asked, open(answer, "wb") as answered:  # noqa: PTH123
        pickle.dump(globals()[command](pickle.load(asked)), answered)
