"""The A-share calendar and the making of a day's review."""
