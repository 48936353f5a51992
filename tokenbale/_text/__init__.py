"""Tokenizers: finding, naming and running them."""
