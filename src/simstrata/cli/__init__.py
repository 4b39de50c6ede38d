"""The command line: a thin layer over the Python API.

Commands import what they need only when they run, so that `--help` answers at once.
"""
