"""Job files: one description of any run with its renders and exports, carried out in checked phases."""
