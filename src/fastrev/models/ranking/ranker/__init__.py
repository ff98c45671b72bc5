"""Ranker: a shortlist from sparse links between items, which a small network then orders."""
