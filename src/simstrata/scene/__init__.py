"""The engine-neutral description of what is in a world and how it looks."""

from simstrata.scene.appearance import Environment, Light, Material, Texture, TextureMap
from simstrata.scene.camera import Camera
from simstrata.scene.scene import ROLES, ArmParts, Column, Entity, Joint, Link, Robot, Role, Scene, Shape

__all__ = [
    "ROLES",
    "ArmParts",
    "Camera",
    "Column",
    "Entity",
    "Environment",
    "Joint",
    "Light",
    "Link",
    "Material",
    "Robot",
    "Role",
    "Scene",
    "Shape",
    "Texture",
    "TextureMap",
]
