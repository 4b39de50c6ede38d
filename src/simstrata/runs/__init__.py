"""Filling runs with episodes: settings, attempts, the worker pool, run folders and resuming."""
