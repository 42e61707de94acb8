"""The `pleat` command: the one place that wires things together."""
