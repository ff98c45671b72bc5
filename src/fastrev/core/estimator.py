"""Settings as dataclass fields, with the methods that scikit-learn looks for."""

import dataclasses
import os
from typing import Any, Self

import numpy as np

from fastrev.errors import SettingError


@dataclasses.dataclass(kw_only=True, eq=False)
class Estimator:
    @classmethod
    def name(cls) -> str:
        return cls.__name__.lower().replace("plus", "++")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **settings: Any) -> Self:
        if unknown := [name for name in settings if name not in self.get_params()]:
            known = ", ".join(self.get_params())
            raise SettingError(
                f"{type(self).__name__} has no setting {unknown[0]!r}. It has: {known}."
            )
        vars(self).update(settings)
        return self

    def settings(self) -> dict[str, Any]:
        """As plain values, ready for JSON."""
        return {
            k: v.item() if isinstance(v, np.generic) else v for k, v in self.get_params().items()
        }

    def unchanged_settings(self) -> set[str]:
        """The settings that still have their defaults."""
        unchanged = set()
        for field in dataclasses.fields(self):
            factory, value = field.default_factory, getattr(self, field.name)
            # Not a test for MISSING, which is another object in a class sent to a worker.
            default = factory() if callable(factory) else field.default
            if value is default or (not isinstance(value, np.ndarray) and value == default):
                unchanged.add(field.name)
        return unchanged

    def input_files(self) -> list[str]:
        """The files that the settings name, such as one of word vectors."""
        paths = (x for x in self.get_params().values() if isinstance(x, str | os.PathLike))
        return [os.fspath(path) for path in paths if os.path.isfile(path)]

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
