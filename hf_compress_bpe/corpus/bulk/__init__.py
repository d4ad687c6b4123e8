"""Reading with many threads. Whatever is unusual is left to the ordinary readers."""
