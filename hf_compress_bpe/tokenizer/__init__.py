"""Merges to and from `tokenizer.json`, and tokenizer folders."""
