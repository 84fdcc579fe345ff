"""The parts of install.py."""
