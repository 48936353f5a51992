"""Find the tokenizer of a census that made some ids."""
