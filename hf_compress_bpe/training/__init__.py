"""Settings, the stages in order, and the result."""
