"""Top-N models, which order the items for a user and predict no rating."""
