"""The `device` setting, which the models that can use a GPU have."""

import dataclasses

from fastrev.core.model import Model


def on_device(model: Model, device: str | None) -> Model:
    """The model with this device, if it takes one and has not been given its own."""
    if device is None or "device" not in model.unchanged_settings():
        return model
    return dataclasses.replace(model).set_params(device=device)


def wants_gpu(model: Model) -> bool:
    """Whether the model is set to run on anything but the CPU."""
    return str(model.get_params().get("device") or "cpu") != "cpu"
