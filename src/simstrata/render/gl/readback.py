"""Reading a frame back from the GPU."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.gl.device import Device

T = TypeVar("T")


class ReadbackBuffer:
    """One GPU buffer that holds all the outputs of a frame. It is read back when first needed."""

    def __init__(self, device: Device, words: int) -> None:
        """Allocate room for up to `words` four-byte words."""
        self._device = device
        self._used = 0
        self.buffer = device.buffer_of(4 * words)
        self._words: Array | None = None

    def add(self, words: int, make: Callable[[Array], T]) -> tuple[int, Callable[[], T]]:
        """Reserve `words` words. Return their offset, and a cached function that applies `make` to them."""
        start = self._used
        self._used = self._used + words
        return start, cache(lambda: make(self.read()[start : start + words]))

    def read(self) -> Array:
        """Wait for the GPU and return the buffer's contents."""
        if self._words is None:
            self._words = np.empty(self._used, dtype=np.int32)
            with self._device.current():
                if self._used:
                    self.buffer.read_into(self._words, size=self._words.nbytes)
                self._device.spare_buffers.append(self.buffer)
        return self._words
