"""Build a census: find models, fetch and parse their tokenizers, and write the two tables."""
