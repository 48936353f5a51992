"""Finds what would hurt a training run."""
