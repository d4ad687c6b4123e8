"""Choosing the weights of the sources: from shares, or by trying them."""
