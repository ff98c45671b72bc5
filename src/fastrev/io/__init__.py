"""Reading reviews from files and frames, and writing results.

Reading goes through these modules in turn, and `steps` ties them together:

1. `parts` finds the files that a source stands for. `catalogue` downloads a published one.
2. `formats` tells each file's format, and opens it as a `records.RecordSource`.
3. `mapping` decides which column is which, from `layouts`, the names, or else `positions`.
4. `sources` passes the chosen columns of all the parts to the `collector`.
5. `assemble` turns them into `Reviews`, with `ratings` and `dates` for what is spelled out. The
   reviews' vectors come from `vector_cells` or `vector_arrays`, through the `vector_collector`.
6. `doubts`, `unrated`, `bad_rows` and `merging` warn or raise about what is doubtful.
"""
