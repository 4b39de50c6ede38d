"""What the card makes of one frame: laid into one buffer, which is read back when it is first needed."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.gl.device import Device

T = TypeVar("T")


class Results:
    def __init__(self, device: Device, words: int) -> None:
        """`words` is the most that it may come to hold, of four bytes each."""
        self._device, self._used = device, 0
        self.buffer = device.buffer_of(4 * words)
        self._words: Array | None = None

    def add(self, words: int, make: Callable[[Array], T]) -> tuple[int, Callable[[], T]]:
        """Where so many words are to be written, and what gives `make` of them, always as the same object."""
        start, self._used = self._used, self._used + words
        return start, cache(lambda: make(self.read()[start : start + words]))

    def read(self) -> Array:
        """This waits for the card."""
        if self._words is None:
            self._words = np.empty(self._used, dtype=np.int32)
            with self._device.current():
                if self._used:
                    self.buffer.read_into(self._words, size=self._words.nbytes)
                self._device.spare_buffers.append(self.buffer)
        return self._words
