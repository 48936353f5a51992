"""Runs a plan in resumable stages and commits the result."""
