"""Token statistics, and the scores that follow from them."""
