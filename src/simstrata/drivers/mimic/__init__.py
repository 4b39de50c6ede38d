"""MimicGen-style data generation: object-relative pieces of demonstrations are replayed in new layouts."""
