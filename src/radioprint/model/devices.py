"""Moves a pipeline's network to a GPU."""

from dataclasses import replace
from functools import lru_cache
from importlib import import_module

from radioprint.errors import RadioprintError
from radioprint.model.network import NetworkEncoder
from radioprint.model.pipeline import Pipeline

_moved = lru_cache(maxsize=1)(NetworkEncoder.on)  # once for all files of a command


def on_device(pipeline: Pipeline, device: str | None) -> Pipeline:
    if device in (None, "cpu"):
        return pipeline
    if device != "cuda":
        raise RadioprintError(f"There is no device {device!r} to identify on. Use cpu or cuda.")
    if isinstance(pipeline.encoder, NetworkEncoder):
        return replace(pipeline, encoder=_moved(pipeline.encoder, device))
    # `auto` has nothing to move. A GPU that is asked for and missing is a mistake all the same.
    import_module("radioprint.training.team").pick_device(device)
    return pipeline
