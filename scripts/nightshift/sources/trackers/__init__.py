"""GitHub and Linear, read-only."""
