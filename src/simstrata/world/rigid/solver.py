"""PhysX solver settings for a `RigidWorld`, shared by the engines and USD export."""

POSITION_ITERATIONS = 16
VELOCITY_ITERATIONS = 1
CONTACT_OFFSET = 0.004
"""The contact offset in metres. Two shapes generate contacts within twice this distance."""
DEPENETRATION = 1.0
"""The top speed at which overlapping shapes are pushed apart, in metres a second."""
MAX_ANGULAR_VELOCITY = 2000.0
"""The maximum angular velocity in rad/s. It is above what the divergence gate allows."""
HULL_SCALE = 128.0
"""Hulls are cooked at this scale and scaled back, since PhysX smooths away details under 0.7 mm."""
