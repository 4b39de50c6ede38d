"""Renderers, which turn a scene and its link poses into colour, segmentation, depth and normal layers."""

from simstrata.render.frames import COLOR_LAYERS, LAYERS, Frame, Patch, Renderer

__all__ = ["COLOR_LAYERS", "LAYERS", "Frame", "Patch", "Renderer"]
