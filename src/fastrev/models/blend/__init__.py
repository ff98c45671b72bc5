"""Blend: profiles of users and items, under a linear model and trees. Start at `model.py`."""
