"""`trial`: which tokenizer gives the better small language model."""
