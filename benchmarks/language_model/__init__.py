"""Held-out bits per byte of one language model, trained on each tokenizer at equal compute.

`prepare` trains the tokenizers, `train` trains the models, and `summary` compares them.
"""
