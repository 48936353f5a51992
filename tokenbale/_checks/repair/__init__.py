"""Saving the sound rows of a damaged dataset."""
