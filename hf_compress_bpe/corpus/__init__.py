"""Files, data sets and Python objects to batches of text. Start at `source.Source`."""
