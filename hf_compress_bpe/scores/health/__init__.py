"""What can be found wrong with a vocabulary, given only a tokenizer and perhaps text."""
