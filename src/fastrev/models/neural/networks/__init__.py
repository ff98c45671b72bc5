"""One network for each paper, with its equations and its explanation of a prediction."""
