"""Export and import of NVIDIA MobilityGen recordings: one folder each, with a file for every step."""
