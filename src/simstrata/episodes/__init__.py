"""The episode format: writing, reading and validating it."""
