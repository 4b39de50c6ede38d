"""Train a small policy on a LeRobot export, and try it in the simulation. It needs torch, and no GPU.

    simstrata export RUN --format lerobot --controller eef --fps 10 --object-poses --out DATASET
    python examples/behaviour_cloning.py DATASET --task stack_d0

It learns from the objects' poses if the dataset has them, and from its images if it has those. It does not
read the prompt. Later: simstrata eval --policy examples/behaviour_cloning.py:Policy --policy-arg
checkpoint=policy.pt --like DATASET --task stack_d0
"""

import json
import math
import sys
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import torch
import tyro
from scipy.spatial.transform import Rotation
from torch import nn

import simstrata

STATE = "observation.state"
POSES = "observation.environment_state"
HORIZON, EXECUTED = 8, 3
"""It predicts this many steps, and looks again after the first few."""
PAUSE = 0.002
"""A step that is shorter than this, in metres, is part of a pause."""


def features(state, gripping, poses=None):
    """(N, n): the tool's tilt and height, whether it was told to grip, and each object as the tool sees it.

    The fingers' opening is left out: an object that is held askew would look like one not yet gripped.
    """
    position = state[:, :3]
    turn = Rotation.from_rotvec(state[:, 3:6])
    parts = [turn.as_matrix()[:, 2], position[:, 2:], gripping[:, None]]
    for pose in [] if poses is None else np.split(poses, poses.shape[1] // 7, axis=1):
        offset = turn.inv().apply(pose[:, :3] - position)
        parts += [offset, np.tanh(offset / 0.02)]  # The second magnifies the last centimetres.
        axis = (turn.inv() * Rotation.from_quat(pose[:, 3:], scalar_first=True)).as_matrix()[:, :2, 0]
        yaw = np.arctan2(axis[:, 1:], axis[:, :1])
        parts += [np.sin(4 * yaw), np.cos(4 * yaw)]  # A box's four sides are alike.
    return np.concatenate(parts, axis=1).astype(np.float32)


def turned(actions, state, inverse):
    """Chunks (N, k, 7) from the frame of the arm's base into the tool's, or back."""
    turn = Rotation.from_rotvec(state[:, 3:6]).as_matrix()
    turn = turn if inverse else turn.transpose(0, 2, 1)
    return np.concatenate([actions[..., :3] @ turn, actions[..., 3:6] @ turn, actions[..., 6:]], axis=-1)


def decisive(actions):
    """A gripper that is told to be over half shut is told to grip."""
    return np.concatenate([actions[..., :6], np.where(actions[..., 6:] < 0, -1, actions[..., 6:])], axis=-1)


class Eye(nn.Module):
    """Two convolutions, and where in the image each of their features is."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 16, 6, 4, 1), nn.ReLU(), nn.Conv2d(16, 16, 3, 1, 1))

    def forward(self, images):
        maps = self.layers((images.permute(0, 3, 1, 2).float() - 128) / 48)
        rows, columns = (torch.linspace(-3, 3, side) for side in maps.shape[2:])
        return (maps.flatten(2).softmax(2) @ torch.cartesian_prod(rows, columns)).flatten(1)


class Network(nn.Module):
    def __init__(self, inputs, cameras, width=256):
        super().__init__()
        self.eyes = nn.ModuleList(Eye() for _ in cameras)
        sizes = [inputs + 32 * len(cameras), width, width, width]
        hidden = [layer for size in sizes[:-1] for layer in (nn.Linear(size, width), nn.SiLU())]
        self.head = nn.Sequential(*hidden, nn.Linear(width, HORIZON * 7))
        for name, size in {"mean": inputs, "spread": inputs, "scale": 7}.items():
            self.register_buffer(name, torch.ones(size))

    def forward(self, numbers, images):
        """Chunks of actions, in units of `scale`."""
        seen = [eye(own) for eye, own in zip(self.eyes, images, strict=True)]
        inputs = torch.cat([(numbers - self.mean) / self.spread, *seen], 1)
        return self.head(inputs).unflatten(1, (HORIZON, 7))


class Policy:
    """What `simstrata eval` calls."""

    def __init__(self, checkpoint):
        saved = torch.load(checkpoint)
        self.cameras = saved["cameras"]
        self.network = Network(len(saved["weights"]["mean"]), saved["cameras"])
        self.network.load_state_dict(saved["weights"])

    def reset(self):
        self.gripping = np.zeros(1)

    @torch.inference_mode()
    def __call__(self, observation):
        batch = {key: value[None] for key, value in observation.items() if key != "task"}
        numbers = torch.from_numpy(features(batch[STATE], self.gripping, batch.get(POSES)))
        chunk = (
            self.network(numbers, [torch.from_numpy(batch[key]) for key in self.cameras]) * self.network.scale
        )
        actions = decisive(turned(chunk.numpy(), batch[STATE], inverse=False))[0, :EXECUTED]
        self.gripping = actions[-1:, 6] < 0
        return actions


def read(dataset):
    """A v3 dataset's columns, and its images by key. All of it is held in memory."""
    info = json.loads((dataset / "meta/info.json").read_text(encoding="utf-8"))
    if info["codebase_version"] != "v3.0" or info["features"]["action"]["names"][0] != "dx":
        sys.exit("Export one arm's episodes with --format lerobot --controller eef.")
    table = pq.read_table(dataset / "data").sort_by("index")
    columns = {
        key: np.array(table[key].to_pylist()) for key in (STATE, POSES, "action") if key in info["features"]
    }
    columns["episode"] = table["episode_index"].to_numpy()
    images = {}
    for key in (key for key, feature in info["features"].items() if feature["dtype"] == "video"):
        frames = []
        for path in sorted((dataset / "videos" / key).glob("*/*.mp4")):
            with av.open(path) as video:
                frames += [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        images[key] = torch.from_numpy(np.stack(frames))
    if not images and POSES not in columns:
        sys.exit("The dataset has neither images nor poses. Export it with --object-poses.")
    return columns, images


def without_pauses(actions, episode):
    """The rows to keep. A policy with no clock would never leave a pause, so only the last stays."""
    moves = (np.linalg.norm(actions[:, :3], axis=1) > PAUSE) | (
        np.linalg.norm(actions[:, 3:6], axis=1) > 10 * PAUSE
    )
    grips = np.abs(actions[:, 6] - np.roll(actions[:, 6], 1)) > 0.02
    starts, ends = (np.roll(episode, shift) != episode for shift in (1, -HORIZON))
    return moves | (grips & ~starts) | ends


def train(dataset: Path, checkpoint: Path, steps: int, seed: int = 0):
    columns, images = read(dataset)
    kept = without_pauses(columns["action"], columns["episode"])
    columns, images = ({key: rows[kept] for key, rows in part.items()} for part in (columns, images))
    episode = columns["episode"]
    state = columns[STATE]
    last = np.searchsorted(episode, episode, side="right") - 1  # Its action holds the pose.
    ahead = np.minimum(np.arange(len(episode))[:, None] + np.arange(HORIZON), last[:, None])
    chunks = torch.from_numpy(decisive(turned(columns["action"][ahead], state, inverse=True))).float()
    gripping = (np.roll(columns["action"][:, 6], 1) < 0) & (np.roll(episode, 1) == episode)
    numbers = torch.from_numpy(features(state, gripping, columns.get(POSES)))

    torch.manual_seed(seed)
    torch.set_num_threads(1)  # More gain nothing at this size, and crawl on a busy machine.
    torch.set_flush_denormal(True)  # A sharp softmax makes many, and they are slow.
    network = Network(numbers.shape[1], list(images))
    batch = 48 if images else 256
    network.mean = numbers.mean(0)
    network.spread = numbers.std(0).clamp(min=0.01)
    network.scale = torch.tensor([chunks[..., :3].std()] * 3 + [3 * chunks[..., 3:6].std()] * 3 + [1.0])
    chunks /= network.scale
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 1e-3 * min(step / 100, 1) * (1 + math.cos(math.pi * step / steps))
        rows = torch.randint(len(numbers), (batch,))
        predicted = network(numbers[rows], [own[rows] for own in images.values()])
        loss = nn.functional.smooth_l1_loss(predicted, chunks[rows], beta=0.1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if (step + 1) % max(steps // 10, 1) == 0:
            print(f"step {step + 1} of {steps}: loss {loss.item():.4f}", file=sys.stderr)
    torch.set_flush_denormal(False)
    torch.save({"cameras": list(images), "weights": network.state_dict()}, checkpoint)


def main(
    dataset: tyro.conf.Positional[Path],
    task: str,
    checkpoint: Path = Path("policy.pt"),
    steps: int = 5000,
    episodes: int = 100,
    max_seconds: float = 20.0,
    out: Path = Path("data/eval"),
):
    """Train on DATASET, save the checkpoint, and evaluate it on the task."""
    train(dataset, checkpoint, steps)
    result = simstrata.evaluate(
        Policy(checkpoint), task, episodes, out, like=dataset, max_seconds=max_seconds
    )
    print(f"Success: {result.success}. The report and the videos are in {result.path}")


if __name__ == "__main__":
    tyro.cli(main)
