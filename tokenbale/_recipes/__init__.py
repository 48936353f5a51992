"""`build`: a whole dataset from one recipe file."""
