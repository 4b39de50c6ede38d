"""Maths for poses, pinhole cameras and triangle meshes."""
