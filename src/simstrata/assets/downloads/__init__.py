"""Fetching models and scans over https."""
