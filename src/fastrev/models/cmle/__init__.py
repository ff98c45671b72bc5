"""Collaborative Multi-Level Embedding. `model.py` states the objective.

`trainer.py` runs the paper's three levels in turn. The top one is in `words/level.py`, and the
middle one in `projection_level.py`. The bottom one, the ratings, is MF's `RatingSGD`.
"""
