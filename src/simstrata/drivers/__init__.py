"""Sources of actions."""
