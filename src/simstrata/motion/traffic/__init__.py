"""Multi-robot path planning: routes in space and time, and the order in which robots may drive them."""
