"""Dataset cards, generated from manifests. Internal: use `tokenbale.card`."""
