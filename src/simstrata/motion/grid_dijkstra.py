"""A Numba kernel for Dijkstra's algorithm on a grid."""

import math

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.cpu.jit import kernel


@kernel
def grid_dijkstra(
    weights: Array,
    width: int,
    first: int,
    limit: float,
    costs: Array,
    lengths: Array,
    parents: Array,
    heap: Array,
    slots: Array,
) -> None:
    """Fill `costs`, `lengths` and `parents` by Dijkstra's algorithm over eight neighbours, from `first`.

    A cell of weight 0 is a wall, and the border must be walls. Paths longer than `limit` cells are not
    extended. `heap` and `slots` are scratch space.
    """
    costs[first] = 0
    lengths[first] = 0
    heap[0] = first
    count = 1
    while count:
        cell = heap[0]
        count = count - 1
        last = heap[count]
        slot = 0
        while 2 * slot + 1 < count:
            child = 2 * slot + 1
            if child + 1 < count and costs[heap[child + 1]] < costs[heap[child]]:
                child += 1
            if costs[heap[child]] >= costs[last]:
                break
            heap[slot] = heap[child]
            slots[heap[child]] = slot
            slot = child
        heap[slot] = last
        slots[last] = slot
        if lengths[cell] > limit:
            continue
        for down in (-width, 0, width):
            for across in (-1, 0, 1):
                other = cell + down + across
                step = math.sqrt(2.0) if down and across else 1.0
                cost = np.float32(costs[cell] + step * weights[other])
                if cost >= costs[other] or not (
                    weights[other] and weights[cell + down] and weights[cell + across]
                ):
                    continue
                if costs[other] == np.inf:
                    slots[other] = count
                    count = count + 1
                costs[other] = cost
                lengths[other] = lengths[cell] + step
                parents[other] = cell
                slot = slots[other]
                while slot and costs[heap[(slot - 1) // 2]] > cost:
                    heap[slot] = heap[(slot - 1) // 2]
                    slots[heap[slot]] = slot
                    slot = (slot - 1) // 2
                heap[slot] = other
                slots[other] = slot
