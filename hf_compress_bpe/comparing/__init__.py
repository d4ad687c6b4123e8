"""`measure` and `load_metric`: the metrics, with the compiled encoder where it helps."""
