"""Messages as text, and as the JSON of other APIs."""
