"""The version, which the build and every result read from here."""

__version__ = "0.2.0"
