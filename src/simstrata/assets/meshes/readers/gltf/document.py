"""The JSON of a glTF file, and the binary data that it describes."""

import base64
import json
import struct
from functools import cache
from typing import Any, TypeAlias
from urllib.parse import unquote_to_bytes

import numpy as np

from simstrata.assets.meshes.readers.compression import decode_draco, decode_meshopt
from simstrata.assets.meshes.readers.parts import MAX_TRIANGLES, UnreadableError
from simstrata.assets.meshes.readers.source import Source, read_bytes
from simstrata.geometry.poses import Array

Json: TypeAlias = dict[str, Any]

HONOURED = {
    *("EXT_mesh_gpu_instancing", "EXT_meshopt_compression", "EXT_texture_avif", "EXT_texture_webp"),
    *("KHR_draco_mesh_compression", "KHR_materials_emissive_strength", "KHR_materials_ior"),
    *("KHR_materials_unlit", "KHR_mesh_quantization", "KHR_meshopt_compression", "KHR_node_visibility"),
    *("KHR_texture_basisu", "KHR_texture_transform"),
    # These change nothing in a still model as it first appears.
    *("KHR_animation_pointer", "KHR_interactivity", "KHR_materials_variants", "KHR_node_hoverability"),
    *("KHR_node_selectability", "KHR_xmp", "KHR_xmp_json_ld"),
}
APPROXIMATED = {
    *("KHR_materials_pbrSpecularGlossiness", "KHR_materials_specular", "KHR_materials_transmission"),
}
LEFT_OUT = {
    *("EXT_lights_ies", "EXT_lights_image_based", "KHR_lights_punctual", "KHR_materials_anisotropy"),
    *("KHR_materials_clearcoat", "KHR_materials_diffuse_transmission", "KHR_materials_dispersion"),
    *("KHR_materials_iridescence", "KHR_materials_sheen", "KHR_materials_volume"),
}
"""Extensions that change only the look, so that a file that requires them is still read."""

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_JSON_CHUNK = b"JSON"
_BINARY_CHUNK = b"BIN\0"


def extension(item: Json, name: str) -> Json:
    """Return an object's data for an extension, which is empty if it has none."""
    found: Json = item.get("extensions", {}).get(name, {})
    return found


class Document:
    """A glTF file. Each buffer and accessor is read when it is first used."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._chunks = _chunks(source.content)
        self.json: Json = _parse(self._chunks[_JSON_CHUNK])
        self._buffer = cache(self._read_buffer)
        self.view = cache(self._read_view)
        self.accessor = cache(self._read_accessor)
        self._check()

    def item(self, kind: str, index: int) -> Json:
        """Return an entry of a top-level list, such as "nodes"."""
        items: list[Json] = self.json.get(kind, [])
        if not 0 <= index < len(items):
            raise UnreadableError(f"it is damaged: it refers to {kind}[{index}], and has {len(items)} {kind}")
        return items[index]

    def attributes(self, primitive: Json) -> tuple[dict[str, Array], Array | None]:
        """Return a primitive's vertex attributes by name, and its indices if it has any."""
        draco = extension(primitive, "KHR_draco_mesh_compression")
        packed = draco.get("attributes", {})
        listed = primitive["attributes"]
        found = {name: self.accessor(index) for name, index in listed.items() if name not in packed}
        if not draco:
            return found, self.accessor(primitive["indices"]).ravel() if "indices" in primitive else None
        faces, unpacked = decode_draco(bytes(self.view(draco["bufferView"])))
        for name, number in packed.items():
            found[name] = _normalised(unpacked[number], self.item("accessors", listed[name]))
        return found, faces.ravel()

    def _check(self) -> None:
        asset = self.json["asset"]
        version = str(asset.get("minVersion", asset["version"]))
        if version.partition(".")[0] != "2" or asset.get("minVersion", "2.0") != "2.0":
            raise UnreadableError(f"it is glTF {version}, and only glTF 2.0 is read")
        required = set(self.json.get("extensionsRequired", ()))
        if unknown := sorted(required - HONOURED - APPROXIMATED - LEFT_OUT):
            names = ", ".join(unknown)
            raise UnreadableError(f"it requires the extension {names}, which simstrata does not read")
        used = required | set(self.json.get("extensionsUsed", ()))
        for names, fate in (
            (", ".join(sorted(used & APPROXIMATED)), "approximated"),
            (", ".join(sorted(used - APPROXIMATED - HONOURED)), "left out"),
        ):
            if names and self.source.textures:
                self.source.notes.append(f"These glTF extensions are {fate}: {names}.")

    def _read_buffer(self, index: int) -> bytes:
        uri = self.item("buffers", index).get("uri")
        if uri is None:
            return self._chunks[_BINARY_CHUNK]
        if uri.startswith("data:"):
            return decode_data_uri(uri)
        if (path := self.source.find(uri)) is None:
            raise UnreadableError(f"its data file {uri!r} is missing")
        return read_bytes(path, f"its data file {uri!r}")

    def _read_view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        packed = extension(view, "KHR_meshopt_compression") or extension(view, "EXT_meshopt_compression")
        place = packed or view
        start = place.get("byteOffset", 0)
        content = memoryview(self._buffer(place["buffer"]))[start : start + place["byteLength"]]
        if len(content) != place["byteLength"]:
            raise UnreadableError(f"it is cut short: bufferViews[{index}] ends beyond its buffer")
        if not packed:
            return content
        layout = (
            _checked(packed["count"]),
            packed["byteStride"],
            packed["mode"],
            packed.get("filter", "NONE"),
        )
        return memoryview(decode_meshopt(bytes(content), *layout))

    def _read_accessor(self, index: int) -> Array:
        """Return an accessor's values (count, components), with normalised integers as fractions."""
        accessor = self.item("accessors", index)
        shape = (_checked(accessor["count"]), _WIDTHS[accessor["type"]])
        kind = accessor["componentType"]
        values = (
            self._values(accessor, shape, kind)
            if "bufferView" in accessor
            else np.zeros(shape, _COMPONENTS[kind])
        )
        if sparse := accessor.get("sparse"):
            rows = self._values(sparse["indices"], (sparse["count"], 1), sparse["indices"]["componentType"])
            values = values.copy()
            values[rows.ravel()] = self._values(sparse["values"], (sparse["count"], shape[1]), kind)
        return _normalised(values, accessor)

    def _values(self, place: Json, shape: tuple[int, int], kind: int) -> Array:
        dtype = np.dtype(_COMPONENTS[kind])
        stride = self.item("bufferViews", place["bufferView"]).get("byteStride") or shape[1] * dtype.itemsize
        view = self.view(place["bufferView"])
        return np.ndarray(shape, dtype, view, place.get("byteOffset", 0), (stride, dtype.itemsize))


def decode_data_uri(uri: str) -> bytes:
    """Return the content of a `data:` URI."""
    header, _, content = uri.partition(",")
    return (
        base64.b64decode(unquote_to_bytes(content) + b"==")
        if header.endswith("base64")
        else unquote_to_bytes(content)
    )


def _chunks(content: bytes) -> dict[bytes, bytes]:
    """Return the chunks of a GLB file by type. Any other file is one JSON chunk."""
    if not content.startswith(b"glTF"):
        return {_JSON_CHUNK: content}
    version, length = struct.unpack_from("<II", content, 4)
    if version != 2:
        raise UnreadableError(f"it is glTF {version}, and only glTF 2.0 is read")
    if len(content) < length:
        raise UnreadableError(f"it is cut short: it has {len(content):,} of its {length:,} bytes")
    chunks: dict[bytes, bytes] = {}
    start = 12
    while start + 8 <= length:
        size, kind = struct.unpack_from("<I4s", content, start)
        chunks.setdefault(kind, content[start + 8 : start + 8 + size])
        start += 8 + size
    return chunks


def _parse(content: bytes) -> Json:
    def number(text: str) -> float:
        value = float(text)
        return int(value) if value.is_integer() and abs(value) < 2**53 else value  # An index may be 1.0.

    try:
        parsed: Json = json.loads(content.rstrip(b"\0"), parse_float=number)
    except json.JSONDecodeError as error:
        raise UnreadableError(f"it is not GLB, and as glTF it is damaged or cut short: {error}") from error
    return parsed


def _checked(count: int) -> int:
    if count > 3 * MAX_TRIANGLES:
        raise UnreadableError(f"it has a list of {count:,} values, and {3 * MAX_TRIANGLES:,} is the limit")
    return count


def _normalised(values: Array, accessor: Json) -> Array:
    if not accessor.get("normalized") or values.dtype.kind == "f":
        return values
    fractions: Array = np.maximum(values / np.iinfo(_COMPONENTS[accessor["componentType"]]).max, -1)
    return fractions
