"""Teleoperation with a leader arm, a keyboard or a gamepad."""
