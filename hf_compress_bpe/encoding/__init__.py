"""Encoding with the compiled scanner and merges, for tokenizers whose pipeline they match."""
