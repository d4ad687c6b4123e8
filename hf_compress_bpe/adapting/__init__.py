"""New tokenizers from existing ones: `extend`, `shrink` and `like`."""
