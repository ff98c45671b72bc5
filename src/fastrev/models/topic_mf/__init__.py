"""TopicMF. `model.py` states the objective."""
