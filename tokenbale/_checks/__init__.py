"""Reading a dataset in order to describe, verify or repair it."""
