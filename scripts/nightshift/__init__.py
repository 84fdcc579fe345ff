"""What Nightshift's tools share. docs/architecture.md gives the layers and the import rule."""

__version__ = "0.1.0"
