"""The command line: a thin face over the Python API.

Commands import what they need when they run, so that `--help` answers at once.
"""
