"""English function words, which say nothing about a topic.

Models train on them like any other word. They are left out only of the lists that people read.
"""

import functools

import numpy as np

from fastrev._utils.arrays import Bools, Strings
from fastrev.data.text.tokens import tokenize

_BY_KIND = {
    "determiners": """a all an another any both each either enough every few least less many more
        most much neither no none other others own same several some such that the these this
        those""",
    "pronouns": """anyone anything everyone everything he her hers herself him himself his i it its
        itself me mine my myself nothing one ones our ours ourselves she someone something their
        theirs them themselves they us we what whatever which who whom whose you your yours
        yourself""",
    "prepositions": """about above across after against along among around as at before behind
        below between by down during for from in into like of off on onto out over per since than
        through throughout to toward towards under until up upon via with within without""",
    "conjunctions": """although and because but how however if nor or so then though unless when
        where whether while why yet""",
    "auxiliaries": """am are be been being can cannot could did do does doing get gets got had has
        have having is may might must shall should was were will would""",
    "adverbs": """again almost already also always even ever here just never not now often only
        quite rather really still there too very""",
    "contractions": """aren't can't couldn't didn't doesn't don't hadn't hasn't haven't he's i'd
        i'll i'm i've isn't it's she's shouldn't that's there's they're they've wasn't we're we've
        weren't what's who's won't wouldn't you'd you'll you're you've""",
}


@functools.cache
def _stop_words() -> frozenset[str]:
    """As the tokeniser spells them."""
    return frozenset(tokenize(" ".join(_BY_KIND.values())))


def is_stop_word(words: Strings) -> Bools:
    """For each word of a vocabulary, whether it is an English function word."""
    stop_words = _stop_words()
    return np.array([word in stop_words for word in words], bool)
