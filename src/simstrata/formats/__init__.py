"""Export of episodes to other projects' dataset formats, and import from them."""
