"""Whether all is well: what status.py shows and the watchdog acts on."""
