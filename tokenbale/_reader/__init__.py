"""Reading for training: rows by number, and batches by step."""
