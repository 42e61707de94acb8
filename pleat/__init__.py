"""What both services and Python callers stand on."""
