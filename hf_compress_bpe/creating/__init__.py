"""New tokenizers from text: `train`, `count` and the trainer class."""
