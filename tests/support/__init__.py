"""Scratch homes, stand-ins and real programs for the tests."""
