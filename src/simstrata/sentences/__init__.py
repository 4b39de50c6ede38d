"""From a sentence to a job. Whatever is not understood is refused, and nothing is guessed."""
