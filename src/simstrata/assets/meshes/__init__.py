"""Reading mesh files, and their convex hulls, decompositions and stable poses."""
