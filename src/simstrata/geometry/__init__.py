"""Poses, cameras and meshes: pure maths."""
