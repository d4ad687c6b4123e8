"""`adapt`: a pretrained model with more tokens, whose new rows are fitted to a corpus."""
