"""A run's folder: its lock, its `job.json` and checksums, and committing episodes to it."""
