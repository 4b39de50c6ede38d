"""A scene and poses in, layers out."""

from simstrata.render.frames import COLOR_LAYERS, LAYERS, Frame, Patch, Renderer

__all__ = ["COLOR_LAYERS", "LAYERS", "Frame", "Patch", "Renderer"]
