"""EASE, the linear item-to-item model with a closed form (Steck, 2019)."""
