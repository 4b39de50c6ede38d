"""A stand-in for `mujoco.Renderer`, for a user's own simulation."""
