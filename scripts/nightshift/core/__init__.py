"""Errors, the home, settings, time, files and text: what every tool needs."""
