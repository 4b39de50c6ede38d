"""Reading MJCF and URDF models, and converting between their geoms and a scene's shapes."""
