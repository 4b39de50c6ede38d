"""Simulating LiDAR and IMU readings from a recording, and storing them in `sensors/<name>.h5`."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from simstrata.episodes import layout
from simstrata.episodes.hdf5 import Hdf5Writer
from simstrata.episodes.recording import Recording, Series, iter_chunks
from simstrata.geometry.poses import Array, from_matrix, to_matrix
from simstrata.scene.sensors import Imu, Lidar, Sensor

GRAVITY = (0.0, 0.0, -9.81)
_STREAM = 1 << 17
"""The random stream of sensor noise. It differs from those of worlds, drivers and randomisation."""


@dataclass(frozen=True)
class Scan:
    """One LiDAR scan. Arrays are (beams, samples), and 0 where there was no return."""

    ranges: Array
    """Ranges in metres, float32."""
    link_ids: Array
    directions: Array
    """Unit ray directions (beams, samples, 3) in the sensor's frame: x forward, y left, z up."""
    pose: Array
    """The sensor's pose in the world, (4, 4)."""

    def points(self, world: bool = True) -> Array:
        """Return the scan as a point cloud.

        Args:
            world: Use the world frame. Otherwise the points are in the sensor's frame.

        Returns:
            One point per return, (N, 3).
        """
        points: Array = (self.directions * self.ranges[..., None])[self.ranges > 0]
        return points @ self.pose[:3, :3].T + self.pose[:3, 3] if world else points


@dataclass(frozen=True)
class ImuTrack:
    """An IMU's readings. Each is the mean since the previous row, in the sensor's frame at that earlier
    row.
    """

    angular_velocity: Array
    """The gyroscope's readings in rad/s, (T, 3)."""
    linear_acceleration: Array
    """The accelerometer's readings in m/s², (T, 3). At rest they point up, against gravity."""
    poses: Array
    """The sensor's ground-truth poses in the world, (T, 7)."""


def write_sensors(
    folder: Path,
    recording: Recording,
    sensors: Sequence[Sensor],
    key: Sequence[int],
    on_row: Callable[[], None],
) -> None:
    """Simulate each sensor and write its file. Its noise is seeded by `key` and the sensor's name."""
    for sensor in sensors:
        path = folder / layout.sensor_file(sensor.name)
        path.parent.mkdir(exist_ok=True)
        rng = np.random.default_rng([_STREAM, *key, zlib.crc32(sensor.name.encode())])
        with closing(Hdf5Writer(path)) as new:
            if isinstance(sensor, Lidar):
                _write_scans(new, recording, sensor, rng, on_row)
            else:
                _write_imu(new.root, recording, sensor, rng)


def read_scan(file: h5py.File, frame: int) -> Scan:
    return Scan(
        file["ranges"][frame], file["link_ids"][frame], file["directions"][:], to_matrix(file["poses"][frame])
    )


def read_imu(file: h5py.File) -> ImuTrack:
    return ImuTrack(file["angular_velocity"][:], file["linear_acceleration"][:], file["poses"][:])


def _write_scans(
    new: Hdf5Writer, recording: Recording, lidar: Lidar, rng: np.random.Generator, on_row: Callable[[], None]
) -> None:
    from simstrata.render.rays import RayCaster  # State-only runs load no kernels.

    caster = RayCaster(recording.scene)
    directions = lidar.directions()
    file = new.root
    rows = np.arange(0, len(recording), lidar.stride(recording.fps))
    size = directions.shape[:2]
    frames = to_matrix(_of_link(recording, recording.poses, lidar.link)[rows]) @ to_matrix(lidar.pose)
    file["rows"] = rows
    file["directions"] = directions.astype(np.float32)
    file["poses"] = from_matrix(frames)
    packing = {"chunks": (1, *size), "compression": "gzip", "compression_opts": 1, "shuffle": True}
    for name, kind in (("ranges", "f4"), ("link_ids", "u2")):
        file.create_dataset(name, (len(rows), *size), kind, **packing)
    scans = islice(recording.link_poses(), 0, None, lidar.stride(recording.fps))
    for index, (frame, poses) in enumerate(zip(frames, scans, strict=True)):
        on_row()
        rays = directions.reshape(-1, 3) @ frame[:3, :3].T
        ranges, ids = caster.cast(poses, frame[:3, 3], rays, lidar.min_range, lidar.max_range)
        if lidar.dropout:
            ids[rng.random(len(ids)) < lidar.dropout] = 0
        if lidar.noise:
            ranges = np.maximum(ranges + rng.normal(0, lidar.noise, len(ids)), 1e-6)
        file["ranges"][index] = (ranges * (ids > 0)).reshape(size)
        file["link_ids"][index] = ids.reshape(size)
        new.spill()


def _write_imu(file: h5py.File, recording: Recording, imu: Imu, rng: np.random.Generator) -> None:
    from scipy.spatial.transform import Rotation

    link = to_matrix(_of_link(recording, recording.poses, imu.link))
    motion = _of_link(recording, recording.velocities, imu.link)
    frames = link @ to_matrix(imu.pose)
    velocities = motion[:, :3] + np.cross(motion[:, 3:], frames[:, :3, 3] - link[:, :3, 3])
    before = np.maximum(np.arange(len(frames)) - 1, 0)
    time = recording.time[:]
    steps = np.append(1 / recording.fps, np.diff(time))[:, None]
    turns = Rotation.from_matrix(frames[:, :3, :3])
    readings = {
        "angular_velocity": (turns[before].inv() * turns).as_rotvec() / steps,
        "linear_acceleration": turns[before].inv().apply((velocities - velocities[before]) / steps - GRAVITY),
    }
    errors = ((imu.gyro_noise, imu.gyro_bias_walk), (imu.accel_noise, imu.accel_bias_walk))
    for (name, true), (noise, walk) in zip(readings.items(), errors, strict=True):
        white, drift = rng.standard_normal((2, *true.shape))
        file[name] = true + noise * white / np.sqrt(steps) + walk * (drift * np.sqrt(steps)).cumsum(0)
    file["rows"] = np.arange(len(frames))
    file["poses"] = from_matrix(frames)


def _of_link(recording: Recording, series: Series, name: str) -> Array:
    """Return one link's values over time, from the recording's poses or velocities."""
    link = recording.scene.link(name)
    if not link.moving:
        return np.tile(link.pose if series is recording.poses else np.zeros(6), (len(recording), 1))
    column = recording.scene.moving_links.index(link)
    return np.concatenate([slab[:, column] for _, slab in iter_chunks(series)])
