"""The neural models as Sachdeva & McAuley train them.

These are the settings classes. What needs PyTorch is in `models/neural/reviews4rec`.
"""

from fastrev.models.recipes.networks import deepconn, mpcn, narre, neumf, transnets

__all__ = ["deepconn", "mpcn", "narre", "neumf", "transnets"]
