"""Carries what MuJoCo cannot describe of a material and a mesh through a MuJoCo model.

It travels as the bytes of a texture in the material's `user` role. So it follows the material when a spec is
copied or attached, and is dropped with the other textures when only physics is stored.
"""

import json
import math
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np

from simstrata.geometry.mesh import Mesh
from simstrata.scene import Material, Texture

PREFIX = "simstrata_extras_"
"""The start of such a texture's name."""

_NATIVE = {"color", "opacity", "roughness", "specular", "metallic", "emission"}
"""The fields that MuJoCo's material holds, so that changes to it are still seen."""
_BAKED = {"texture", "mapping", "scale", "offset"}
"""The fields that MuJoCo's textures and texture coordinates can stand for."""
_HEADER_BYTES = 8


def pack_extras(material: Material, mesh: Mesh | None) -> Texture | None:
    """Return the texture that carries a material's and a mesh's extras, or None if they have none."""
    stored = material.model_dump(mode="json", exclude=_NATIVE)
    arrays: dict[str, Any] = {n: a for n in ("uvs2", "colors") if (a := getattr(mesh, n, None)) is not None}
    if stored.keys() <= _BAKED and not arrays:
        return None
    buffer = BytesIO()
    np.savez_compressed(buffer, material=np.frombuffer(json.dumps(stored).encode(), np.uint8), **arrays)
    content = buffer.tell().to_bytes(_HEADER_BYTES, "little") + buffer.getvalue()
    side = math.ceil(math.sqrt(len(content) / 3))
    return Texture(np.frombuffer(content.ljust(3 * side * side, b"\0"), np.uint8).reshape(side, side, 3))


def unpack_extras(
    packed: Texture, native: dict[str, Any], textures: list[Texture], mesh: Mesh | None
) -> tuple[Material, Mesh | None]:
    """Undo `pack_extras`, given the fields, textures and mesh that MuJoCo held."""
    content = packed.pixels.tobytes()
    size = int.from_bytes(content[:_HEADER_BYTES], "little")
    with np.load(BytesIO(content[_HEADER_BYTES:][:size]), allow_pickle=False) as file:
        arrays = dict(file)
    stored = json.loads(arrays.pop("material").tobytes())
    if native.get("opacity", 1) < 1:
        stored.setdefault("alpha_mode", "blend")
    by_digest = {texture.digest: texture for texture in textures}
    material = Material.model_validate(stored | native, context=lambda _, digest: by_digest[digest])
    return material, mesh and replace(mesh, **arrays)
