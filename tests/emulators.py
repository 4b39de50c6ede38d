"""Servos on a pseudo-terminal, byte for byte. They share no code with simstrata or with the makers' SDKs."""

import math
import os
import select
import threading
import time
import tty
from pathlib import Path

SO101_RANGES = [(740, 3300), (850, 3210), (890, 3100), (900, 3230), (0, 4095), (2030, 3290)]
SO101_HOMING = [-1130, 1017, -25, 940, -2000, 1371]
NAMES = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]


class Chain:
    """Servos behind `port`, a link that comes and goes as a USB device's name does."""

    def __init__(self, folder, ids):
        self.port = str(Path(folder) / "ttyACM0")
        self.registers = {id: bytearray(256) for id in ids}
        self.noise = b""
        self.dribble = False
        self.silent = set()
        self.status = {}
        self.bad_checksums = 0
        """How many of the coming answers to spoil."""
        self.requests = 0
        self.instructions = set()
        self.before_read = lambda: None
        self._lock = threading.Lock()
        self.plug()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.unplug()

    def plug(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        Path(self.port).symlink_to(os.ttyname(self._slave))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._running = True
        self._thread.start()

    def unplug(self):
        if self._running:
            self._running = False
            self._thread.join()
            Path(self.port).unlink()
            os.close(self._master)
            os.close(self._slave)

    def set(self, id, address, size, value):
        self.registers[id][address : address + size] = value.to_bytes(size, "little", signed=value < 0)

    def _serve(self):
        received = b""
        while self._running:
            if select.select([self._master], [], [], 0.02)[0]:
                received += os.read(self._master, 4096)
                while request := self.parse(received):
                    id, instruction, parameters, received = request
                    self.instructions.add(instruction)
                    self.before_read()
                    with self._lock:
                        answers = list(self._answers(id, instruction, parameters))
                    self._send(answers)
                    self.requests += 1

    def _answers(self, id, instruction, parameters):
        width = self.address_bytes
        address, size = (int.from_bytes(parameters[i : i + width], "little") for i in (0, width))
        for servo in parameters[2 * width :] if instruction == 0x82 else [id]:
            if servo in self.registers and servo not in self.silent:
                data = self.ping if instruction == 1 else self.registers[servo][address : address + size]
                yield self.pack(servo, self.status.get(servo, 0), bytes(data))

    def _send(self, answers):
        for answer in answers:
            if self.bad_checksums:
                self.bad_checksums -= 1
                answer = answer[:-3] + bytes([answer[-3] ^ 0x04]) + answer[-2:]  # A flipped bit of data.
            answer = self.noise + answer
            for piece in (answer[:3], answer[3:]) if self.dribble else (answer,):
                os.write(self._master, piece)
                time.sleep(0.0005 * self.dribble)


class FeetechChain(Chain):
    address_bytes = 1
    ping = b""

    @staticmethod
    def parse(data):
        if len(data) < 6 or len(data) < 4 + data[3]:
            return None
        end = 4 + data[3]
        assert data[:2] == b"\xff\xff" and sum(data[2:end]) % 256 == 255
        return data[2], data[4], data[5 : end - 1], data[end:]

    @staticmethod
    def pack(id, status, data):
        body = bytes([id, len(data) + 2, status]) + data
        return b"\xff\xff" + body + bytes([~sum(body) % 256])

    def place(self, ticks):
        with self._lock:
            for id, value in enumerate(ticks, 1):
                self.set(id, 56, 2, abs(value) | (value < 0) << 15)


class DynamixelChain(Chain):
    address_bytes = 2
    ping = (1200).to_bytes(2, "little") + b"\x34"

    @staticmethod
    def crc(data):
        value = 0
        for byte in data:
            value ^= byte << 8
            for _ in range(8):
                value = (value << 1 ^ 0x8005 * (value >> 15)) & 0xFFFF
        return value.to_bytes(2, "little")

    def parse(self, data):
        if len(data) < 10 or len(data) < (end := 7 + int.from_bytes(data[5:7], "little")):
            return None
        assert data[:4] == b"\xff\xff\xfd\x00" and self.crc(data[: end - 2]) == data[end - 2 : end]
        return data[4], data[7], data[8 : end - 2], data[end:]

    @classmethod
    def pack(cls, id, status, data):
        body = bytes([0x55, status]) + (
            b"" if status & 0x7F else data.replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")
        )
        packet = b"\xff\xff\xfd\x00" + bytes([id]) + (len(body) + 2).to_bytes(2, "little") + body
        return packet + cls.crc(packet)

    def place(self, ticks):
        with self._lock:
            for id, value in enumerate(ticks, 1):
                self.set(id, 132, 4, value)


class So101(FeetechChain):
    """As lerobot-calibrate leaves one. `errors` are degrees by which that missed each joint's zero."""

    def __init__(self, folder, errors=(0,) * 5):
        super().__init__(folder, range(1, 7))
        self.errors = errors
        for id, (low, high), homing in zip(self.registers, SO101_RANGES, SO101_HOMING, strict=True):
            for address, value in ((3, 777), (9, low), (11, high), (31, abs(homing) | (homing < 0) << 11)):
                self.set(id, address, 2, value)
        self.hold([0] * 5, 1)

    def hold(self, radians, opening):
        degrees = [math.degrees(angle) + error for angle, error in zip(radians, self.errors, strict=True)]
        ticks = [
            (low + high) / 2 + angle * 4095 / 360
            for angle, (low, high) in zip(degrees, SO101_RANGES, strict=False)
        ]
        shut, wide = SO101_RANGES[5]
        self.place([round(value) for value in (*ticks, shut + opening * (wide - shut))])

    @staticmethod
    def lerobot_file():
        return {
            name: {"id": id, "drive_mode": 0, "homing_offset": homing, "range_min": low, "range_max": high}
            for id, (name, homing, (low, high)) in enumerate(
                zip(NAMES, SO101_HOMING, SO101_RANGES, strict=True), 1
            )
        }


class Gello(DynamixelChain):
    SIGNS = (1, -1, 1, 1, 1, -1, 1)
    OFFSETS = (270, 180, 90, 360, -180, 90, 720)
    RELEASED = 195
    ZERO = (0, 0, 0, -math.pi / 2, 0, math.pi / 2, 0)

    def __init__(self, folder, trigger=True):
        super().__init__(folder, range(1, 8 + trigger))
        self.hold(self.ZERO, 1)

    def hold(self, radians, opening):
        degrees = [s * math.degrees(q) + o for s, q, o in zip(self.SIGNS, radians, self.OFFSETS, strict=True)]
        angles = [*degrees, self.RELEASED - 42 * (1 - opening)][: len(self.registers)]
        self.place([round(angle * 4096 / 360) for angle in angles])
