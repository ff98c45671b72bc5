"""Experiments that fit many models on many splits.

`compare.py` and `study.py` are the entry points. `papers` says which fits each study needs and
makes its tables, `engine` tunes and runs those fits, and `report` writes the tables out.
"""
