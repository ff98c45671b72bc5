"""One parser for each format, and the code that tells the formats apart.

Every parser returns a `RecordSource`, and `detect` chooses the parser for a file. Two modules are
shared between the parsers: `lines` decodes text, and `rows` finds the header among rows of cells.
"""
