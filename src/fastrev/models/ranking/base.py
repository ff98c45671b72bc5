"""What the top-N models share."""

import dataclasses
import os
from typing import Any, ClassVar

from fastrev.core.model import Model
from fastrev.core.tasks import Task, TopN
from fastrev.data.columns import choose_columns
from fastrev.data.frames import frame_header, frame_vectors, reviews_from
from fastrev.data.reviews import Reviews


@dataclasses.dataclass(kw_only=True, eq=False)
class TopNModel(Model):
    """A model that is fitted in one pass, and whose scores only order the items."""

    predicts_ratings = False
    iterative = False
    _task: ClassVar[Task] = TopN()

    def _training_rows(self, X: Any, y: Any) -> Any:
        """Reviews, pairs, or a frame of ids with any ratings, texts, vectors and times."""
        if isinstance(X, str | os.PathLike):
            return X  # `check` refuses it, and says how to read a file
        header = frame_header(X)
        if header is None:
            return X if isinstance(X, Reviews) and y is None else reviews_from(X, y)
        roles = ["user", "item", "text", "time"]
        if y is None:
            roles.append("rating")
        names = choose_columns(header, dict.fromkeys(roles), required=("user", "item"))
        columns = {role: X[name] for role, name in names.items()}
        return Reviews.from_arrays(
            users=columns["user"],
            items=columns["item"],
            ratings=columns.get("rating", y),
            texts=columns.get("text"),
            times=columns.get("time"),
            vectors=frame_vectors(X, header),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = None
        tags.regressor_tags = None
        tags.target_tags.required = False
        return tags
