"""JMARS. `model.py` states the objective."""
