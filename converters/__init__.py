"""Readers and writers, one format each. Internal: use the functions of `tokenbale`."""
