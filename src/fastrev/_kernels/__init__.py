"""Compiled loops: arrays in, arrays out.

Each kernel checks its shapes and indexes before it touches memory, runs serially without the
GIL, and returns quickly. A `ThreadPool` spreads the calls over threads.

A kernel has up to three files of the same name:

- the `.pyi` documents it, with the shape of every array and which arrays are written;
- the `.pyx` checks the arguments and holds the scalar loops;
- the `.h` holds the loops that use vector instructions. It gets its arguments in one struct,
  called a job, and is compiled once for each instruction set (see `include/dispatch.h`).

Arrays are C-contiguous. A table of floats usually has its rows padded with zeros to whole SIMD
vectors of `LANES` floats. `width` is the padded length of a row, and `vectors` is
`width / LANES`. A `side` is `USERS` (0) or `ITEMS` (1).
"""
