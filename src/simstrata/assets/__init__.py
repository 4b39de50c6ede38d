"""Robots, objects and textures: finding, fetching, preparing and caching them."""
