"""One function per command, and what it reports."""
