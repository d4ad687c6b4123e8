"""Text to ids with the compiled scanner and merges. Callers use `encoder.compiled_encoder`."""
