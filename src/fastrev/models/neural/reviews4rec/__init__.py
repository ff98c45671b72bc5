"""The PyTorch side of the recipes in `models/recipes/networks`, which follow reviews4rec."""
