"""The first pass, which reads, checks and counts every part of the sources."""
