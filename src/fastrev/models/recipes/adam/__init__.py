"""Bias and MF as Sachdeva & McAuley train them: by dense Adam with coupled weight decay."""
