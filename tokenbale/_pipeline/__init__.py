"""A run that writes a dataset: resolve, scan, steps, planner, output."""
