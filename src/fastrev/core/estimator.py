"""Settings as dataclass fields, with the methods that scikit-learn looks for."""

import dataclasses
import os
import re
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from fastrev.errors import SettingError


@dataclasses.dataclass(kw_only=True, eq=False)
class Estimator:
    """An object whose dataclass fields are its settings."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # `dataclass` would write a repr of every field, unless the class has one of its own.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._changed_settings())})"

    def _changed_settings(self) -> list[str]:
        """Each setting that does not have its default, as it would be written in a call."""
        unchanged = self.unchanged_settings()
        return [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)
            if field.repr and field.name not in unchanged
        ]

    @classmethod
    def name(cls) -> str:
        """The model's name on the command line and in files, such as "hft" or "deepconn++"."""
        return cls.__name__.lower().replace("plus", "++")

    @classmethod
    def title(cls) -> str:
        """The model's name as a paper prints it, such as "HFT" or "DeepCoNN++"."""
        return re.sub("Plus(?![a-z])", "++", cls.__name__)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as scikit-learn asks for them.

        Parameters
        ----------
        deep : bool, default True
            Has no effect, since no setting is itself a model.

        Returns
        -------
        dict
            Each setting's value by its name.
        """
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings in place. Their values are checked at the next `fit`.

        Parameters
        ----------
        **settings
            The new values by name.

        Returns
        -------
        Model
            This model.

        Raises
        ------
        SettingError
            If the model has no setting of one of these names.
        """
        self._require_settings(settings)
        vars(self).update(settings)
        return self

    def _require_settings(self, names: Iterable[str]) -> None:
        known = self.get_params()
        for name in names:
            if name not in known:
                raise SettingError(
                    f"{type(self).__name__} has no setting {name!r}. It has: {', '.join(known)}."
                )

    def settings(self) -> dict[str, Any]:
        """The settings by name, as plain values that JSON can hold."""
        return {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }

    def unchanged_settings(self) -> set[str]:
        """The names of the settings that still have their defaults."""
        return {
            field.name
            for field in dataclasses.fields(self)
            if _is_default(field, getattr(self, field.name))
        }

    def input_files(self) -> list[str]:
        """The paths of the files that the settings name, such as a file of word vectors."""
        return [
            os.fspath(value)
            for value in self.get_params().values()
            if isinstance(value, str | os.PathLike) and os.path.isfile(value)
        ]

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        return utils.Tags(
            estimator_type="regressor",
            target_tags=utils.TargetTags(required=True),
            regressor_tags=utils.RegressorTags(),
            input_tags=utils.InputTags(string=True, categorical=True),
        )


def _is_default(field: dataclasses.Field[Any], value: Any) -> bool:
    # Not a test for MISSING, which is another object in a class that was sent to a worker.
    default = field.default_factory() if callable(field.default_factory) else field.default
    if value is default:
        return True
    # Arrays and frames compare element by element, and count as changed.
    is_equal = not isinstance(value, np.ndarray) and value == default
    return isinstance(is_equal, bool | np.bool_) and bool(is_equal)
