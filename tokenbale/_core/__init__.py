"""Types and services that every layer shares."""
