"""Erase a phrase from what Nightshift stores. `registry` lists the stores, and `erasing.erase` works through them."""
