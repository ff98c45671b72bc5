"""The models as their papers and those papers' code train them, which `from_paper` gives.

Importing this package registers them all.
"""

from fastrev.models.recipes import adam, hft, networks, zhang

__all__ = ["adam", "hft", "networks", "zhang"]
