"""Tunes and runs the fits that a study asks for. Nothing here knows any particular model.

An *experiment* is one model on one split. Its *search* tries one or more settings, and each fit
with one of them is a *trial*. The *schedule* reuses stored trials and hands the rest to *workers*.
"""
