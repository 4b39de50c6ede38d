"""Many round robots on one map: routes in space and time, and the order in which they may drive them."""
