"""The types that the layers share: parts, corpora, rows of ids, and the manifest."""
