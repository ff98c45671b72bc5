"""What the latent factor models share: their weights, biases, penalties and descent."""
