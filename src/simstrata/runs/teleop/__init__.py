"""Recording runs by teleoperation."""
