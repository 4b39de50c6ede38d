"""Importers of other formats. Each reads `Demonstration` objects, which are then stored as episodes."""
