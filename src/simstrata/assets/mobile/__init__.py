"""Wheeled and legged robots, each described by a YAML file."""
