"""Which of a folder's files are data, and which config and split each belongs to."""
