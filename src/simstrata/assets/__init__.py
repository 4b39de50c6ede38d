"""Robot models and textures."""
