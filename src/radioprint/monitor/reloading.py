"""Follows a model and its file, so that `enroll` and `revoke` need no restart."""

import logging
from dataclasses import replace
from pathlib import Path

from radioprint.errors import RadioprintError
from radioprint.model.model import Model, load

log = logging.getLogger(__name__)


class CurrentModel:
    def __init__(self, model: Model) -> None:
        self._given, self._given_pipeline = model, model.pipeline
        self._model = replace(model)  # a copy, since `Model.enroll` changes the given one in mid-batch
        self._version = self._look()

    def get(self) -> Model:
        """The model as it or its file now is. A file that cannot be used leaves the last good one in force."""
        if self._given.pipeline is not self._given_pipeline:
            self._model = replace(self._given)
            self._given_pipeline = self._model.pipeline
        path, version = self._model.path, self._look()
        if path and version and version != self._version:
            self._version = version
            try:
                self._model = self._checked(load(path))
                log.info("%s: changed, and now knows %d radios", path, len(self._model.devices))
            except RadioprintError as error:
                log.warning("%s Going on with the model as it was.", error)
        return self._model

    def _look(self) -> tuple[int, ...] | None:
        try:
            found = Path(self._model.path).stat() if self._model.path else None
        except OSError:
            return None
        return found and (found.st_ino, found.st_mtime_ns, found.st_size)

    def _checked(self, model: Model) -> Model:
        if str(model.pipeline.front_end) != str(self._model.pipeline.front_end):
            raise RadioprintError(f"{model.path}: now takes {model.pipeline.front_end}, so it needs a restart.")
        return model
