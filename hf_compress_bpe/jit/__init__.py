"""How the hot loops are compiled, kept and run."""
