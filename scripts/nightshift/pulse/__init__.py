"""Wakes and watchers: the rules that pulse.py, pulse_tick.py and the gateway plugin share."""
