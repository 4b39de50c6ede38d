"""The feature keys that lerobot, openpi and DROID use."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from simstrata.scene import Camera
from simstrata.utils.errors import InputError


@dataclass(frozen=True)
class ControlKeys:
    """The keys of the state, action and object poses in one naming scheme."""

    name: str
    state: tuple[str, ...]
    """The keys of the features that are concatenated to form the state."""
    action: str
    poses: str

    @property
    def commanded(self) -> str:
        return f"{self.action}_commanded"

    @property
    def is_droid(self) -> bool:
        return self.name == "droid"


CONTROL_KEYS = {
    keys.name: keys
    for keys in (
        ControlKeys("lerobot", ("observation.state",), "action", "observation.environment_state"),
        ControlKeys("openpi", ("state",), "actions", "environment_state"),
        ControlKeys("droid", ("joint_position", "gripper_position"), "actions", "environment_state"),
    )
}
DROID_IMAGES = ("exterior_image_1_left", "exterior_image_2_left", "wrist_image_left")
DROID_SIZE = (320, 180)


class VideoSpec(NamedTuple):
    """The camera and layer from which a video feature is made."""

    camera: str
    layer: str | None = "composite"
    """The colour layer, or None for an all-black video."""


def control_keys(features: Collection[str]) -> ControlKeys | None:
    """Return the naming scheme that a dataset's state and action keys follow, or None."""
    return next((keys for keys in CONTROL_KEYS.values() if {*keys.state, keys.action} <= set(features)), None)


def is_wrist(camera: Camera) -> bool:
    """Return whether a camera is mounted on a robot. An imported camera is judged by its name."""
    return camera.link is not None or "wrist" in camera.name or "eye_in_hand" in camera.name


def image_keys(naming: str, cameras: Collection[Camera]) -> dict[str, VideoSpec]:
    """Return the source of each composite image, by feature key."""
    if naming == "lerobot":
        return {layer_key(naming, camera.name, "composite"): VideoSpec(camera.name) for camera in cameras}
    wrists = [camera.name for camera in cameras if is_wrist(camera)]
    others = [camera.name for camera in cameras if not is_wrist(camera)]
    if naming == "droid":
        if len(wrists) != 1 or not others:
            listed = ", ".join(camera.name for camera in cameras) or "none"
            raise InputError(
                "DROID needs a wrist camera and one or two others, such as --cameras front,wrist, "
                f"not: {listed}. `simstrata render` can add cameras."
            )
        second = VideoSpec(others[1]) if others[1:] else VideoSpec(others[0], None)
        sources = [VideoSpec(others[0]), second, VideoSpec(wrists[0])]
        return dict(zip(DROID_IMAGES, sources, strict=True))
    if wrists and not others and "wrist" not in wrists[0]:  # Every camera of a mobile robot rides on it.
        others = [wrists.pop(0)]
        wrists = [name for name in wrists if "wrist" in name]
    special = dict.fromkeys(others[:1], "image")
    special |= dict.fromkeys(["wrist"] if "wrist" in wrists else wrists[:1], "wrist_image")
    return {special.get(camera.name, f"image_{camera.name}"): VideoSpec(camera.name) for camera in cameras}


def layer_key(naming: str, camera: str, layer: str) -> str:
    """Return the feature key that spells out a camera's name and its layer."""
    name = camera if layer == "composite" else f"{camera}_{layer}"
    if naming == "lerobot":
        return f"observation.images.{name}"
    return "wrist_image" if name == "wrist" else f"image_{name}"
