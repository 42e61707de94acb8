"""Decides what the model is shown. No I/O, no clock and no global state. Start at `ladder.py`."""
