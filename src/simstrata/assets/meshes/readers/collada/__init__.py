"""Reads Collada files. Only what the scene shows is looked at, so a broken light or camera does no harm."""
