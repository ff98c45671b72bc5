"""The public operations that `sweep.py` times, each as a label and a function to call."""

import copy
import subprocess
import sys

from sweep_data import N_LISTS

import fastrev as fr
from fastrev.core.registry import MODELS

THREADS = 2
DATA = "data"
"""The subject whose operations need no model."""


def settings_of(name):
    """The defaults, with few epochs where each takes long and all take alike."""
    if issubclass(MODELS[name], fr.TorchModel):
        return {"epochs": 1}
    return {"epochs": 2} if name in ("cmle", "jmars") else {}


def data_in_python(files):
    yield "read", lambda: fr.read(files.train)
    yield "read, without text", lambda: fr.read(files.train, text=False)
    reviews = fr.read(files.train)
    yield "print", lambda: str(reviews)
    yield "split", reviews.split
    yield "split_by_time", reviews.split_by_time
    yield "leave_last_out", reviews.leave_last_out
    yield "k_fold", lambda: reviews.k_fold(5)
    yield "k_core", lambda: reviews.k_core(2)
    yield "shuffle_texts", reviews.shuffle_texts
    yield "fingerprint", lambda: reviews.fingerprint
    later = fr.read(files.later)
    yield "concat", lambda: fr.concat([reviews, later])
    yield "to_frame", reviews.to_frame
    frame = reviews.to_frame()
    yield "read a frame", lambda: fr.read(frame)
    yield "evaluate an array", lambda: fr.evaluate(reviews.ratings[::-1], reviews)
    yield "compare", lambda: str(fr.compare(reviews, ["bias", "mf"], n_threads=THREADS))


def model_in_python(files, name):
    train, test, later = (fr.read(path) for path in (files.train, files.test, files.later))
    model = MODELS[name](n_threads=THREADS, **settings_of(name))
    if isinstance(model, fr.TorchModel):
        import torch  # noqa: F401  The commands' times show the imports.
    yield "fit", lambda: model.fit(train, validation=later)

    users = files.users.read_text().split()
    items = list(dict.fromkeys(train[: 10 * N_LISTS].items))[:N_LISTS]
    yield "predict", lambda: model.predict(test)
    yield "evaluate", lambda: fr.evaluate(model, later)
    yield "recommend", lambda: model.recommend(users)
    yield "recommend, one", lambda: model.recommend(users[0])
    yield "similar_items", lambda: model.similar_items(items)
    yield "explain", lambda: str(model.explain(users[0], items[1]))
    yield "save", lambda: model.save(files.model(name))
    yield "load", lambda: fr.load(files.model(name))
    yield "fold_in", lambda: copy.copy(model).fold_in(later)
    yield "update", lambda: copy.copy(model).update(later)


def command(*arguments):
    words = [sys.executable, "-m", "fastrev", *map(str, arguments)]
    return lambda: subprocess.run(words, check=True, capture_output=True, text=True)


def data_by_command(files):
    yield "inspect", command("inspect", files.train)
    yield "compare", command("compare", files.train, "--models", "bias,mf")


def model_by_command(files, name):
    model, changed = files.model(name), files.model("changed")
    settings = [f"--set={setting}={value}" for setting, value in settings_of(name).items()]
    yield "train", command("train", files.train, "--model", name, "--out", model, *settings)

    first_rows = fr.read(files.train, text=False)[:2]
    user, item = first_rows.users[0], first_rows.items[1]
    yield "predict", command("predict", model, files.test)
    yield "evaluate", command("evaluate", model, files.later)
    yield "recommend", command("recommend", model, "--users", files.users)
    yield "recommend --like", command("recommend", model, "--like", item)
    yield "explain", command("explain", model, user, item)
    yield "fold-in", command("fold-in", model, files.later, "--out", changed)
    yield "update", command("update", model, files.later, "--out", changed)


def operations(files, subject, through):
    """Those of a model or of `DATA`, through "python" or "command"."""
    if subject == DATA:
        return data_in_python(files) if through == "python" else data_by_command(files)
    if through == "python":
        return model_in_python(files, subject)
    return model_by_command(files, subject)
