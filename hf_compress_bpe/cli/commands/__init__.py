"""One module per command. Each defines `command` and imports its heavy parts when it runs."""
