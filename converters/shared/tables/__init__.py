"""What the formats with named columns share: one schema for all files, and values as JSON."""
