"""Files of predictions, which `fastrev evaluate` scores."""
