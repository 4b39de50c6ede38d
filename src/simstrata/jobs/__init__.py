"""Job files: one description of a run with its renders and exports, executed in checked phases."""
