"""The tokenizer census: building it and ranking its tokenizers."""
