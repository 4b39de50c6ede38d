"""Loading the user's YAML and Python tasks, and finding the files that they depend on."""
