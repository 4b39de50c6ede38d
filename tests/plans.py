"""Floor plans for fleets, as ROS maps."""

import numpy as np
from PIL import Image


def write_plan(folder, size, rooms):
    """All is wall but these rectangles, each (x0, y0, x1, y1) in metres."""
    cells = np.zeros((round(size[1] * 20), round(size[0] * 20)), dtype=np.uint8)
    for x0, y0, x1, y1 in np.round(np.multiply(rooms, 20)).astype(int):
        cells[y0:y1, x0:x1] = 254
    Image.fromarray(cells[::-1]).save(folder / "plan.png")
    (folder / "plan.yaml").write_text(
        "image: plan.png\nresolution: 0.05\norigin: [0, 0, 0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return folder / "plan.yaml"


def lane_with_bay(folder, has_bay=True):
    """1.8 m wide, which is too narrow for two Carters."""
    return write_plan(folder, (10, 5), [(0.5, 0.5, 9.5, 2.3), *[(4.1, 0.5, 5.9, 4.3)] * has_bay])
