"""The project review: its settings, what counts as trouble, and the sprint's figures."""
