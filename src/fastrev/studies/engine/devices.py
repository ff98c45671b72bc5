"""The `device` setting, which the models that can use a GPU have."""

import dataclasses
import re
import sys

from fastrev.core.model import Model

# As PyTorch, XGBoost and their like name a GPU: by its kind, its number or both.
_GPU_NAME = re.compile(r"(?P<kind>cuda|gpu|mps|xpu)?:?(?P<number>\d+)?")


def on_device(model: Model, device: str | None) -> Model:
    """The model with this device, if it takes one and has not been given its own."""
    if device is None or "device" not in model.unchanged_settings():
        return model
    return dataclasses.replace(model).set_params(device=device)


def wants_gpu(model: Model) -> bool:
    """Whether the model is set to take a GPU, at least where there is one."""
    return _device_of(model) == "auto" or local_gpu(model) is not None


def local_gpu(model: Model) -> str | None:
    """The GPU that the model would use on this machine, or None. Each GPU has one name."""
    device = _device_of(model)
    if device == "auto":
        torch = sys.modules.get("torch")  # a model that has not loaded it is no network
        device = "cuda" if torch and torch.cuda.is_available() else "cpu"
    name = _GPU_NAME.fullmatch(device)
    if not device or name is None:
        return None
    kind = "cuda" if name["kind"] in (None, "gpu") else name["kind"]
    return f"{kind}:{name['number'] or 0}"


def _device_of(model: Model) -> str:
    return str(model.get_params().get("device", "cpu")).lower()
