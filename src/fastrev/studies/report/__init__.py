"""A study's report, its tables, and the formats that they are written in."""
