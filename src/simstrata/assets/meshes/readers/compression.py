"""Decodes the compressed meshes and images of glTF files. Each library is imported on first use."""

from PIL import Image

from simstrata.assets.meshes.readers.parts import UnreadableError
from simstrata.geometry.poses import Array

KTX2_SIGNATURE = b"\xabKTX 20\xbb"


def decode_draco(content: bytes) -> tuple[Array, dict[int, Array]]:
    """Return a Draco mesh's faces, and its vertex attributes by id."""
    import DracoPy

    try:
        mesh = DracoPy.decode(content)
    except (DracoPy.FileTypeException, TypeError, ValueError) as error:
        raise UnreadableError("its Draco data is damaged") from error
    return mesh.faces, {attribute["unique_id"]: attribute["data"] for attribute in mesh.attributes}


def decode_meshopt(content: bytes, count: int, stride: int, mode: str, filter_name: str) -> bytes:
    """Return the content of a buffer view that meshoptimizer compressed."""
    import meshopt

    try:
        return bytes(meshopt.decode_gltf_buffer(content, count, stride, mode, filter_name).tobytes())
    except (RuntimeError, ValueError) as error:
        raise UnreadableError("its meshopt data is damaged") from error


def decode_ktx2(content: bytes) -> Image.Image:
    """Return the largest level of a Basis Universal texture. Raise `ValueError` if it is not one."""
    try:
        import opengl_basisu
    except ImportError:
        advice = 'In simstrata\'s folder, run: pip install ".[ktx2]"'
        raise UnreadableError(f"its KTX2 textures need an extra. {advice}") from None
    return Image.fromarray(opengl_basisu.open(content).transcode(opengl_basisu.Target.RGBA8).data)
