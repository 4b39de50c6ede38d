"""How PhysX is set up to solve a `RigidWorld`, in SAPIEN and in a USD stage alike."""

POSITION_ITERATIONS, VELOCITY_ITERATIONS = 16, 1
CONTACT_OFFSET = 0.004
"""Two shapes are solved for once they are twice this many metres apart."""
DEPENETRATION = 1.0
"""The top speed at which overlapping shapes are pushed apart, in metres a second."""
MAX_SPIN = 2000.0
"""Radians a second at which a body is held. It is above what the divergence gate allows."""
MAGNIFIED = 128.0
"""Hulls are handed over this much larger, and scaled back. PhysX would smooth away anything under 0.7 mm."""
