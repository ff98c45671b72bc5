"""Times a neural model's training epoch, without its setting up or its validation."""

import torch
from helpers import training_of
from workloads import THREADS

from fastrev._utils.threads import ThreadPool
from fastrev.models.neural.engine.runtime import computing

TEXT_MODELS = ["deepconn", "deepconn++", "transnets", "transnets++", "narre", "mpcn"]


def race_epochs(race, work, who, model, train, rounds, error=None):
    """An epoch returns its loss as a number, so a GPU has finished when the clock stops."""
    with ThreadPool(THREADS) as team, computing(team, training=True):
        trainer = model._trainer(training_of(train, team))
        trainer.initialize()
        order = torch.randperm(len(train)).to(model.device)
        trainer.train_on(order[:512])
        race(work, who, lambda: trainer.train_on(order), error, rounds=rounds)
