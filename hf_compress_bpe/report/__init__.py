"""Tables, CSV, plots and HTML pages."""
