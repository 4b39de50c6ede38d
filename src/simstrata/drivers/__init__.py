"""Drivers: the sources of robots' actions, such as scripts, Mimic, navigation and teleoperation."""
