"""`audit`: the checks on a tokenizer's files, and what every check means for a user."""
