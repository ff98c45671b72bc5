"""Compiled loops: arrays in, arrays out.

Each kernel checks its shapes and indexes before it touches memory, runs serially without the
GIL, and returns quickly. A `ThreadPool` spreads the calls over threads.
"""
