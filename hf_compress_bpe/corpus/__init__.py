"""Files and data sets to documents."""
