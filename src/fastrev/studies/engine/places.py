"""The options that say where trials run, and running a set of experiments there."""

from collections.abc import Sequence
from typing import NamedTuple

from fastrev._utils.settings import IntRange
from fastrev.errors import SettingError
from fastrev.studies.engine.experiment import Experiment
from fastrev.studies.engine.ray_cluster import RayCluster
from fastrev.studies.engine.schedule import Schedule
from fastrev.studies.engine.trials import DigestsByClass, TrialStore
from fastrev.studies.engine.workers import Workers, local_workers


class Place(NamedTuple):
    """Local processes, whose number None leaves to the machine, or a Ray cluster's address."""

    workers: int | None
    ray: str | None

    def check(self) -> None:
        """Raise a SettingError if the options are not valid."""
        IntRange(1, 1024).check("workers", self.workers, optional=True)
        if self.ray is not None and self.workers:
            raise SettingError("workers is for local processes. A Ray cluster uses all its cores.")

    def run(self, experiments: Sequence[Experiment], store: TrialStore, *, progress: bool) -> None:
        """Finish the experiments, with the trials that the store lacks running here."""

        def start_workers(n_trials: int, digests: DigestsByClass) -> Workers:
            data = {each.reviews.fingerprint: each.reviews for each in experiments}
            if self.ray is not None:
                return RayCluster(data, digests, self.ray)
            tuners = [experiment.tuner for experiment in experiments]
            return local_workers(
                data,
                digests,
                n_workers=self.workers,
                n_trials=n_trials,
                largest_fit_bytes=max(tuner.model.memory_needed(tuner.size) for tuner in tuners),
            )

        Schedule(experiments, store).run(start_workers, progress)
