"""How much training text is enough."""
