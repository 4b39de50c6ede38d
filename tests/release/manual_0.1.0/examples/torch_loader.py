"""Layered episodes in a PyTorch DataLoader, with no export: `python examples/torch_loader.py data/demo`."""

import sys

import torch
from torch.utils.data import DataLoader, Dataset

import simstrata


class Frames(Dataset):
    """Every frame of one camera, with layers, labels and the next actions."""

    def __init__(self, path, camera="front", horizon=8):
        self.episodes, self.camera, self.horizon = simstrata.open_dataset(path), camera, horizon
        self.frames = [(i, t) for i, ep in enumerate(self.episodes) for t in ep.rows(camera)]

    def __len__(self):
        return len(self.frames)

    def __getitem__(self, index):
        number, t = self.frames[index]
        ep, camera = self.episodes[number], self.camera  # Each worker opens its own files.
        ahead = [min(t + step, len(ep) - 1) for step in range(self.horizon)]
        return {
            "rgb": torch.from_numpy(ep.rgb(camera, t)).permute(2, 0, 1),
            "robot_only": torch.from_numpy(ep.rgb(camera, t, "robot_only")).permute(2, 0, 1),
            "depth": torch.from_numpy(ep.depth(camera, t)),
            "object_visible": torch.from_numpy(ep.mask(camera, t, "object")),
            "object_amodal": torch.from_numpy(ep.mask(camera, t, "object", amodal=True)),
            "state": torch.tensor(ep.state[t], dtype=torch.float32),
            "actions": torch.tensor(ep.actions[ahead], dtype=torch.float32),
            "prompt": ep.meta["prompt"],
        }


if __name__ == "__main__":
    batch = next(iter(DataLoader(Frames(sys.argv[1]), batch_size=16, shuffle=True, num_workers=2)))
    for key, value in batch.items():
        print(key, *((tuple(value.shape), value.dtype) if torch.is_tensor(value) else value[:1]))
