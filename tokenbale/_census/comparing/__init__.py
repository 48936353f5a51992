"""Compare tokenizers with each other and on a text."""
