"""Converts lights to and from UsdLux. Properties that it lacks go into `simstrata:` attributes."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Gf, Sdf, UsdGeom, UsdLux

from simstrata.geometry.poses import as_vector
from simstrata.scene import Environment, Light, Scene, Texture
from simstrata.world.usd.hierarchy import WORLD, set_pose
from simstrata.world.usd.materials import open_image
from simstrata.world.usd.prims import TIME, descendants, open_usd_stage
from simstrata.world.usd.shaders import save_texture

LIGHTS = f"{WORLD}/Lights"
BRIGHTNESS = 1000.0
"""The intensity of a light of colour 1, at Omniverse's usual exposure."""

_TYPES = Sdf.ValueTypeNames
_OWN = {"attenuation": _TYPES.Double3, "exponent": _TYPES.Double, "radius": _TYPES.Double}


def add_lights(stage: Any, scene: Scene, links: dict[int, str], assets: Path, prefix: str) -> None:
    """Write the ambient light, the fixed lights, and the lights on `links` (prim paths by link id).

    `prefix` is the relative path from the stage's file to the folder `assets`.
    """
    UsdGeom.Scope.Define(stage, LIGHTS)
    dome = UsdLux.DomeLight.Define(stage, f"{LIGHTS}/ambient")
    environment = scene.environment
    _set_light_attributes(dome, Light(color=environment.ambient_up))
    dome.GetPrim().CreateAttribute("simstrata:below", _TYPES.Double3).Set(environment.ambient_down)
    if environment.sky:
        file = prefix + save_texture(environment.sky, assets)
        dome.GetPrim().CreateAttribute("simstrata:sky", _TYPES.Asset).Set(file)
    for index, light in enumerate(scene.lights):
        parent = LIGHTS if light.link is None else links.get(scene.link(light.link).id)
        if parent is None:
            continue
        is_near = light.kind in ("spot", "point")
        prim = (UsdLux.SphereLight if is_near else UsdLux.DistantLight).Define(
            stage, f"{parent}/light_{index}"
        )
        quaternion = Gf.Rotation(Gf.Vec3d(0, 0, -1), Gf.Vec3d(*light.direction)).GetQuat()
        set_pose(prim, [*light.position, quaternion.real, *quaternion.imaginary])
        _set_light_attributes(prim, light)
        for name, kind in _OWN.items():
            prim.GetPrim().CreateAttribute(f"simstrata:{name}", kind).Set(getattr(light, name))
        if is_near:
            prim.CreateRadiusAttr(max(light.radius, 0.01))
        else:
            prim.CreateAngleAttr(2 * math.degrees(light.radius))
        prim.CreateNormalizeAttr(True)
        if light.kind == "spot":
            shaping = UsdLux.ShapingAPI.Apply(prim.GetPrim())
            shaping.CreateShapingConeAngleAttr(math.degrees(light.cutoff))
            shaping.CreateShapingFocusAttr(light.exponent)
        if light.kind == "headlight":  # Other renderers have it shine from above.
            prim.GetPrim().CreateAttribute("simstrata:headlight", _TYPES.Bool).Set(True)


def beyond_usdlux(scene: Scene) -> list[str]:
    """Return the scene's lighting features that UsdLux lacks, which only `simstrata:` attributes hold."""
    environment = scene.environment
    near = [light for light in scene.lights if light.kind in ("spot", "point")]
    parts = {
        "the sky": environment.sky is not None,
        "the ambient light from below": environment.ambient_down != environment.ambient_up,
        "a light that follows the camera": any(light.kind == "headlight" for light in scene.lights),
        "how lamps fade with distance": any(light.attenuation != (0, 0, 1) for light in near),
    }
    return [part for part, is_there in parts.items() if is_there]


def _set_light_attributes(prim: Any, light: Light) -> None:
    prim.CreateColorAttr(Gf.Vec3f(*light.color))
    prim.CreateIntensityAttr(BRIGHTNESS)
    prim.CreateSpecularAttr(light.highlight)
    UsdLux.ShadowAPI.Apply(prim.GetPrim()).CreateShadowEnableAttr(light.casts_shadow)


def read_lights(path: Path, without: str | None = None) -> tuple[tuple[Light, ...], Environment] | None:
    """Read the lights and environment of a stage that simstrata wrote.

    Return None for other stages, whose intensities assume an unknown exposure.
    """
    with open_usd_stage(path, without) as stage:
        prims = list(descendants(stage.GetPseudoRoot()))
        dome = next((prim for prim in prims if prim.HasAttribute("simstrata:below")), None)
        if dome is None:
            return None
        sky, below = (dome.GetAttribute(f"simstrata:{name}").Get(TIME) for name in ("sky", "below"))
        texture = None
        if sky and sky.resolvedPath:
            with open_image(sky) as image:
                texture = Texture(np.array(image.convert("RGB")))
        lights = tuple(_light(prim) for prim in prims if prim.HasAttribute("simstrata:attenuation"))
        return lights, Environment(ambient_up=_color(dome), ambient_down=as_vector(below), sky=texture)


def _color(prim: Any) -> tuple[float, float, float]:
    light = UsdLux.LightAPI(prim)
    strength = light.GetIntensityAttr().Get(TIME) * 2 ** light.GetExposureAttr().Get(TIME) / BRIGHTNESS
    return as_vector(np.multiply(light.GetColorAttr().Get(TIME), strength))


def _light(prim: Any) -> Light:
    frame = np.array(UsdGeom.Xformable(prim).ComputeLocalToWorldTransform(TIME))
    fields = {name: np.array(prim.GetAttribute(f"simstrata:{name}").Get(TIME)).tolist() for name in _OWN}
    fields["kind"] = "point" if prim.IsA(UsdLux.SphereLight) else "directional"
    if prim.HasAttribute("simstrata:headlight"):
        fields["kind"] = "headlight"
    if prim.HasAPI(UsdLux.ShapingAPI):
        angle = UsdLux.ShapingAPI(prim).GetShapingConeAngleAttr().Get(TIME)
        fields |= {"kind": "spot", "cutoff": math.radians(angle)}
    return Light(
        **fields,
        position=as_vector(frame[3, :3]),
        direction=as_vector(-frame[2, :3]),
        color=_color(prim),
        highlight=UsdLux.LightAPI(prim).GetSpecularAttr().Get(TIME),
        casts_shadow=UsdLux.ShadowAPI(prim).GetShadowEnableAttr().Get(TIME) is not False,
    )
