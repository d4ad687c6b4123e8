"""Word counts to merges."""
