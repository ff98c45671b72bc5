"""The names of the features, in the order in which shortlist.h and rerank.h write them."""

import numpy as np

from fastrev.models.ranking.ranker.catalogue import ItemFacts

SHARED_USERS = "users in common"
TIMING = "timing"
TEXT = "review text"
POPULARITY = "popularity"
RATINGS = "ratings"

# Each signal, with the term under which an explanation shows it.
_LINK_SIGNALS = {
    "follows": SHARED_USERS,
    "follows_liked": SHARED_USERS,
    "leads": SHARED_USERS,
    "cosine": SHARED_USERS,
    "strongest_cosine": SHARED_USERS,
    "share_of_cohesion": SHARED_USERS,
    "coverage": SHARED_USERS,
    "walked": SHARED_USERS,
    "walked_liked": SHARED_USERS,
    "walked_lately": SHARED_USERS,
    "rated_close": TIMING,
    "rated_close_lately": TIMING,
    "second_hop": SHARED_USERS,
    "keywords": TEXT,
    "keywords_then_hop": TEXT,
    "first_stage": SHARED_USERS,
}
_VECTOR_SIGNALS = {
    "spectral_coarse": SHARED_USERS,
    "spectral_middle": SHARED_USERS,
    "spectral_fine": SHARED_USERS,
    "spectral_liked": SHARED_USERS,
    "spectral_lately": SHARED_USERS,
    "spectral_last": SHARED_USERS,
    "same_period": TIMING,
    "text_profile": TEXT,
    "text_profile_coarse": TEXT,
    "text_lately_liked": TEXT,
    "text_nearest": TEXT,
    "text_own": TEXT,
    "text_own_coarse": TEXT,
    "audience_own": TEXT,
    "audience_own_sum": TEXT,
    "audience_profile": TEXT,
}
_SIGNALS = _LINK_SIGNALS | _VECTOR_SIGNALS
_ITEM_FACTS = ItemFacts(
    n_rows=POPULARITY,
    fast_trend=POPULARITY,
    trend=POPULARITY,
    slow_trend=POPULARITY,
    mean_liking=RATINGS,
    log_age_of_first_row=TIMING,
    log_age_of_last_row=TIMING,
    activity_of_users=SHARED_USERS,
    strongest_lead=SHARED_USERS,
    cohesion=SHARED_USERS,
)

TERM_OF_FEATURE = {
    **_SIGNALS,
    **{f"relative_{name}": term for name, term in _SIGNALS.items()},
    **_ITEM_FACTS._asdict(),
}
"""The features that depend on the item. Facts about the user fill the rest of a row."""

FIRST_STAGE = list(TERM_OF_FEATURE).index("relative_first_stage")
"""The column of the first stage's score, over its usual size in the user's shortlist."""
N_ROWS = list(TERM_OF_FEATURE).index("n_rows")
"""The column of the item's number of rows."""

_FIRST_STAGE_WEIGHTS = {
    "follows": 1.0,
    "cosine": 0.5,
    "walked": 0.5,
    "walked_liked": 1.0,
    "walked_lately": 0.3,
    "rated_close": 0.7,
    "second_hop": 0.3,
    "keywords": 0.7,
}
SIGNAL_WEIGHTS = np.array([_FIRST_STAGE_WEIGHTS.get(name, 0) for name in _LINK_SIGNALS], np.float32)
"""The weight of each of the links' signals in the first stage."""
