"""One pass over a dataset that goes on past damage. `inspect` and `verify` share it."""
