"""The settings, and the wiring that turns them into running services."""
