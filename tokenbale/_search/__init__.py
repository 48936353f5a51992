"""Looking inside a corpus: `search` and `audit`."""
