"""The unofficial A-share endpoints: one polite client, and one module for each vendor's replies."""
