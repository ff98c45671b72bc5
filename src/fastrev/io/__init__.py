"""Reading reviews from files and frames, and writing results.

Reading goes through these modules in turn, and `read` ties them together:

1. `parts` finds the files that a source stands for. `catalogue` downloads a published one.
2. `formats` tells each file's format, and parses it into a `records.RecordSource`.
3. `layouts` decides which column is which, and which rows a known layout leaves out.
4. `collector` gathers the chosen columns of all the parts.
5. `assemble` turns them into `Reviews`, with `spellings` for ratings and times written as text.
6. `bad_rows` and `merging` warn or raise about what is doubtful.
"""
