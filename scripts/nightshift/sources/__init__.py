"""Read-only adapters for what other programs own."""
