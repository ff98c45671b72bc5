"""The inner loops of single models."""
