"""The unit of an object's visual geometry."""

from simstrata.geometry.mesh import Mesh
from simstrata.scene import Material

Surface = tuple[Mesh, Material]
"""A mesh with its one material."""

PLAIN = Material(color=(0.7, 0.7, 0.7))
"""The material of a surface to which its file gives no colour or texture."""
