"""The `pleat` command: its arguments, and what it prints."""
