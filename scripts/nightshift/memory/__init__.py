"""What the memory tools share: their settings, the search, who may see what, and the checks of skills."""
