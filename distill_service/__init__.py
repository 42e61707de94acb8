"""The distill service: turns conversations into facts that a person approves."""
