"""How existing tokenizers compare."""
