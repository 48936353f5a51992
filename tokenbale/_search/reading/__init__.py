"""Reads the documents of a corpus, packed or not, and keeps track of the row that each token lies in."""
