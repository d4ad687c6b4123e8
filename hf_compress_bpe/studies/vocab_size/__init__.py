"""Which vocabulary size to choose."""
