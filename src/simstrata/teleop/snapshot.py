"""The state that a live view renders."""

from collections.abc import Sequence
from dataclasses import dataclass

from simstrata.episodes.meta import EpisodeCamera
from simstrata.geometry.poses import Array
from simstrata.scene import Camera, Scene


@dataclass(frozen=True)
class SceneSnapshot:
    """A snapshot to render: a scene, its cameras, and the poses of its links."""

    scene: Scene
    cameras: tuple[Camera, ...]
    poses: Array


def live_cameras(recorded: Sequence[EpisodeCamera], scene: Scene) -> tuple[Camera, ...]:
    """Choose the live view's cameras: a fixed one, then one that moves with the arm.

    Recorded ones go first.
    """
    names = {shot.name for shot in recorded}
    cameras = [*(shot.camera for shot in recorded), *(c for c in scene.cameras if c.name not in names)]
    first = next((camera for camera in cameras if camera.link is None), cameras[0])
    others = sorted((c for c in cameras if c is not first), key=lambda camera: camera.link is None)
    return (first, *others[:1])
