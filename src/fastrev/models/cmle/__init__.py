"""Collaborative Multi-Level Embedding. `model.py` states the objective."""
