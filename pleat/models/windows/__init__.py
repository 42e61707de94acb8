"""Where a model's window comes from."""
