"""Amplifying demonstrations: their object-relative pieces are moved to new layouts, and carried out."""
