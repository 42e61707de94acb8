"""Pleat at work on a small local model: `make demo` and `make up`."""
