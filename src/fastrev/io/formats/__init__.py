"""One parser for each file format, and the code that tells the formats apart."""
