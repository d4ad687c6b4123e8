"""`export`: GGUF and tiktoken files. The folder cannot share the function's name."""
