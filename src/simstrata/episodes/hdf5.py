"""Writing HDF5 files safely.

Once a write has failed, as on a full disk, the HDF5 library can crash the process. So its writes are buffered
in memory, and flushed to the disk between calls to the library.
"""

import io
import os
from pathlib import Path
from typing import Any

import h5py

HELD_BYTES = 1 << 20


class _HeldFile(io.RawIOBase):
    """A file object that buffers all writes in memory until `spill` is called."""

    def __init__(self, path: Path) -> None:
        self.disk = path.open("w+b", buffering=0)
        self.pieces: list[tuple[int, bytearray]] = []
        """The offsets and data of the writes since the last `spill`, oldest first."""
        self.held = self.size = self._position = 0
        self._run_end = -1

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def write(self, data: Any, /) -> int:
        if self.pieces and self._position == self._run_end:
            self.pieces[-1][1].extend(data)
        else:
            self.pieces.append((self._position, bytearray(data)))
        count = len(data)
        self._position = self._run_end = self._position + count
        self.size = max(self.size, self._position)
        self.held += count
        return count

    def readinto(self, buffer: Any, /) -> int:
        start = self._position
        count = len(buffer)
        found = bytearray(os.pread(self.disk.fileno(), count, start).ljust(count, b"\0"))
        for offset, piece in self.pieces:
            low, high = max(offset, start), min(offset + len(piece), start + count)
            if low < high:
                found[low - start : high - start] = piece[low - offset : high - offset]
        memoryview(buffer).cast("B")[:] = found
        self._position += count
        return count

    def truncate(self, size: int | None = None, /) -> int:
        self.size = self._position if size is None else size
        return self.size

    def spill(self) -> None:
        for offset, piece in self.pieces:
            done = 0
            while done < len(piece):
                done += os.pwrite(self.disk.fileno(), memoryview(piece)[done:], offset + done)
        self.pieces = []
        self.held = 0


class Hdf5Writer:
    """A new HDF5 file with buffered writes. Call `spill` as it grows, to keep memory use bounded."""

    def __init__(self, path: Path) -> None:
        self._file = _HeldFile(path)
        self.root = h5py.File(self._file, "w")

    def spill(self) -> None:
        """Write the buffer to the disk if it holds at least `HELD_BYTES`."""
        if self._file.held >= HELD_BYTES:
            self._file.spill()

    def close(self) -> None:
        with self._file.disk as disk:
            self.root.close()
            self._file.spill()
            disk.truncate(self._file.size)
