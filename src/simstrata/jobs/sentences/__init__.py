"""Conversion of an English sentence to a job. Whatever is not understood is refused, never guessed."""
