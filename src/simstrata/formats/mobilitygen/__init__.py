"""The recordings of NVIDIA's MobilityGen: one folder each, with a file for every step."""
