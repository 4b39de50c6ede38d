"""The unit of an object's visual geometry."""

from simstrata.geometry.mesh import Mesh
from simstrata.scene import Material

Surface = tuple[Mesh, Material]
"""A mesh with its one material."""
