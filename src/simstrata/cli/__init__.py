"""The command line: a thin layer over the Python API.

A command is a function that takes the flags which were given, and returns an `Outcome` to print. Its
parameters before `*` are positional. Its module is imported only when it runs, so `--help` answers at once.
"""
