"""The public functions, one file for each verb, and the summaries that they print."""
