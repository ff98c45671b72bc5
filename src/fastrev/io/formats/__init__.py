"""One parser for each format, and the code that tells the formats apart.

Every parser returns a `RecordSource`, and `detect` chooses the parser for a file. Arrow parses
Parquet, and delimited text and JSON lines a block at a time. A block that is irregular in any way
goes to Python's own parsers, which can say what is wrong on which line.

The parsers share four modules: `lines` decodes text, `header` finds the header among rows of
cells, and `rows` and `dicts` make columns of rows and of records.
"""
