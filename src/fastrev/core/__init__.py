"""The framework that every model builds on. It knows no particular model."""
