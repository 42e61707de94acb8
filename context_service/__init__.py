"""The context service: fits any conversation into any window."""
