"""Steps choose and order documents. Each takes corpora and returns corpora."""
