"""NeuMF as Sachdeva & McAuley train it."""

import dataclasses
from typing import TYPE_CHECKING, Any, cast

from fastrev.core.model import History
from fastrev.core.recipes import PaperRecipe
from fastrev.core.tasks import HeldOut, RatingScale
from fastrev.core.training import Training
from fastrev.models.neural.neumf import NeuMF
from fastrev.models.neural.torch_model import WatchedTraining
from fastrev.models.recipes.networks.shared import NetworkRecipe

if TYPE_CHECKING:
    from fastrev.models.neural.engine.network import NetworkBuilder
    from fastrev.models.neural.networks.neumf import NeuMFNetwork
    from fastrev.models.neural.reviews4rec.pretraining import NeuMFBranch


@dataclasses.dataclass(frozen=True, eq=False)
class _BranchTraining(WatchedTraining):
    """The rows of a fit of one branch, which is the perceptron or else the product."""

    perceptron: bool


@dataclasses.dataclass(frozen=True, eq=False)
class _JointTraining(WatchedTraining):
    """The rows of the last fit, with the branches from which it starts."""

    gmf: "NeuMFBranch"
    mlp: "NeuMFBranch"


@dataclasses.dataclass(kw_only=True, eq=False)
class SachdevaNeuMF(PaperRecipe, NetworkRecipe, NeuMF, paper="sachdeva2020"):
    """`NeuMF` as Sachdeva & McAuley train it.

    Each branch is first trained alone, up to its best epoch. The whole then starts from their
    weights, and `history_` is of that third fit. Each fit learns in stars, by dense Adam with
    weight decay. Matrices start from Xavier's weights, a learned mu at 4, and the biases at 0.1
    with no penalty but the weight decay.

    Parameters
    ----------
    n_factors : int, default 10
        K. The paper tunes it.
    dropout : float, default 0.6
        The share of units that is dropped. The paper tunes it.
    learning_rate : float, default 0.002
        Adam's step size, for ratings in stars.
    l2 : float, default 1e-06
        The weight decay of every weight at every step. The paper tunes it.
    batch_size : int, default 128
        The number of rows in a step.
    device : str, default "cpu"
        Where to compute.
    epochs : int, default 40
        The most passes over the training rows, in each of the three fits.
    patience : int or None, default 3
        Epochs without a gain before it stops. Without validation rows, it holds out a tenth.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core.
    random_state : int or None, default 0
        The seed.
    """

    def build_network(self, n_users: int, n_items: int, word_vectors: Any) -> "NeuMFNetwork":
        """Build the network, which also rates a pair with an unknown id.

        Parameters
        ----------
        n_users, n_items : int
            The numbers of users and of items.
        word_vectors : Tensor or None
            None, since this model reads no text.
        """
        network = cast("NeuMFNetwork", super().build_network(n_users, n_items, word_vectors))
        network.reads_known_side = True
        return network

    def before_training(self, module: Any, training: Training) -> None:
        """Draw a branch's weights, or start the whole network from the trained branches.

        Parameters
        ----------
        module : nn.Module
            The network or the branch, newly built.
        training : Training
            The training rows.
        """
        from fastrev.models.neural.reviews4rec.pretraining import join_branches

        if isinstance(training, _JointTraining):
            join_branches(module, training.gmf, training.mlp)
        else:
            super().before_training(module, training)

    def _run_epochs(
        self, training: Training, scale: RatingScale, held_out: HeldOut | None, history: History
    ) -> Any:
        branches = []
        for perceptron in False, True:
            unreported = History(None)
            branch = _BranchTraining.of(training, unreported, perceptron=perceptron)
            kept = super()._run_epochs(branch, scale, held_out, unreported)
            branches.append(kept.weights.network)
        gmf, mlp = branches
        joint = _JointTraining.of(training, history, gmf=gmf, mlp=mlp)
        return super()._run_epochs(joint, scale, held_out, history)

    def _builder_for_training(self, training: Training) -> "NetworkBuilder":
        from fastrev.models.neural.reviews4rec.pretraining import NeuMFBranch

        if not isinstance(training, _BranchTraining):
            return super()._builder_for_training(training)
        return lambda _: NeuMFBranch(
            training.sizes,
            perceptron=training.perceptron,
            n_factors=self.n_factors,
            dropout=self.dropout,
        )
