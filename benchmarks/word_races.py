"""What the races against gensim share."""

import numpy as np

import fastrev as fr

GENSIM_MODES = ["corpus_iterable", "corpus_file"]


def gensim_corpus(reviews, mode, folder):
    """Each review's words: as lists, or as the path of a file with a line for each."""
    texts = [fr.tokenize(text) or ["empty"] for text in reviews.texts]
    if mode == "corpus_iterable":
        return texts
    path = folder / "corpus.txt"
    path.write_text("".join(" ".join(words) + "\n" for words in texts), "utf-8")
    return str(path)


def probe_error(vectors, ratings):
    """The MSE on the odd rows of a linear regression that is fitted on the even ones."""
    inputs = np.c_[vectors, np.ones(len(vectors))]
    weights = np.linalg.lstsq(inputs[::2], ratings[::2])[0]
    return float(np.mean((inputs[1::2] @ weights - ratings[1::2]) ** 2))
