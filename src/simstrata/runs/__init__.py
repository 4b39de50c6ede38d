"""Jobs: attempts, workers and run folders."""
