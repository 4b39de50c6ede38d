"""The stored format: write, read, validate."""
