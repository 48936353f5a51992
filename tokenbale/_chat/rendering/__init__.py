"""Runs a chat template, which is a stranger's program, within limits."""
