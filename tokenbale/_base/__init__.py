"""Errors, limits, progress and numbers: what every layer needs. It imports no third-party library."""
