"""What both services do with text: redact it, tag it and rank it."""
