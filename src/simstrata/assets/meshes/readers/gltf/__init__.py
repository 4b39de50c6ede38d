"""Reads glTF 2.0 files, as JSON or as GLB."""
