"""The summaries that are long, or that several verbs print."""
