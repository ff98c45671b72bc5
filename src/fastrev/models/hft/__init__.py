"""Hidden Factors as Topics. `model.py` states the objective."""
