"""Documents to word counts and a bounded sample."""
