"""Trains, stores and runs any `Network`. It knows no particular network, and no settings class."""
