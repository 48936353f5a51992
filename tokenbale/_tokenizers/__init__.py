"""Finding tokenizers, and turning text into ids and back."""
