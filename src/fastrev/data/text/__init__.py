"""Review text as tokens, vocabularies and bags of words."""
