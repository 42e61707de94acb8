"""When to fold (`folds.py`), and writing the summary (`writer.py`)."""
