"""Helpers that know nothing of robots: errors, files, settings files, caches and output folders."""
