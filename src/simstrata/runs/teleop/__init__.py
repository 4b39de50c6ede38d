"""Runs that a person records by hand."""
