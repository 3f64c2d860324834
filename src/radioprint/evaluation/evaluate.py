"""Tests a trained model on labelled captures."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from radioprint.capture.opening import Hints
from radioprint.dataset.labels import Source
from radioprint.dataset.sources import find_sources
from radioprint.dataset.store import signatures
from radioprint.errors import RadioprintError
from radioprint.evaluation.pictures import model_pictures
from radioprint.evaluation.report import Report
from radioprint.evaluation.runs import MAIN, Run
from radioprint.evaluation.testing import Tester
from radioprint.files import check_writable
from radioprint.model.model import Model, PathLike, check_options, load

log = logging.getLogger(__name__)


def evaluate(
    model: Model | PathLike,
    data: PathLike,
    output: PathLike | None = None,
    *,
    fuse: int | None = None,
    false_reject: float | None = None,
    format: str | None = None,
    sample_rate: float | None = None,
    bandwidth: int | None = None,
) -> Report:
    """Measure a model on labelled captures. Labels that the model lacks are the unknown radios.

    With `output`, the report is written to that folder. The other arguments are those of `Model.identify`.
    """
    check_options(fuse=fuse, false_reject=false_reject)
    if output is not None:
        check_writable(Path(output), as_folder=True)
    model, name = model if isinstance(model, Model) else load(model), os.fspath(data)
    sources = find_sources(name, Hints(format=format, sample_rate=sample_rate, bandwidth=bandwidth))
    sources = [_under_enrolled_names(source, model) for source in sources]
    unknown = tuple(sorted({device for source in sources for device in source.devices} - set(model.devices)))
    sessions = tuple(dict.fromkeys(source.session for source in sources))

    trained_on = _trained_on(sources, model)
    held_out, same = _split(sources, model, set(trained_on))
    tester = Tester(
        pipeline=model.pipeline,
        devices=model.devices + unknown,
        sessions=sessions,
        frequencies=model.frequencies,
        fuse=fuse,
        false_reject=false_reject,
    )
    tested = tester.test(held_out, same)
    if not len(tested.decisions[MAIN]):
        raise RadioprintError(f"{name}: holds no labelled signal. `radioprint inspect` shows what was found.")
    run = Run(
        method=model.method,
        draw=0,
        known=model.devices,
        unknown=unknown,
        sessions=sessions,
        windows_per_second=tested.windows_per_second,
        decisions=tested.decisions,
        pictures={} if output is None else model_pictures(model.pipeline, tested, len(model.devices), len(unknown)),
    )
    tested_known = [source for source in held_out if _holds_known([source], model)]
    new_sessions = tested_known and all(
        source.session not in (None, *model.training["sessions"]) and source.capture.name not in trained_on
        for source in tested_known
    )
    setup = {
        "data": name,
        "kind": model.pipeline.front_end.kind,
        "held_out": "sessions" if new_sessions and model.training["sessions"] else "given",
        "test_sessions": [list(dict.fromkeys(source.session for source in held_out))],
        "trained_on": trained_on,
        "fuse": fuse,
        "false_reject": false_reject,
    }
    report = Report([run], setup)
    if trained_on:
        log.warning("%s", report.findings[0])
    if output is not None:
        report.save(output)
    return report


def _split(sources: list[Source], model: Model, trained_on: set[str]) -> tuple[list[Source], list[Source]]:
    """(held out, from the sessions of training). Where the data has both, they are shown side by side."""
    familiar = {*model.training["sessions"], *(s.session for s in sources if s.capture.name in trained_on)}
    fresh = [source for source in sources if source.session not in familiar]
    seen = [source for source in sources if source.session in familiar]
    if not _holds_known(fresh, model):
        return sources, []
    if all(device in model.devices for source in fresh for device in source.devices):  # strangers are never wasted
        fresh += [source for source in seen if not _holds_known([source], model)]
        seen = [source for source in seen if _holds_known([source], model)]
    return fresh, seen


def _holds_known(sources: Sequence[Source], model: Model) -> bool:
    return any(device in model.devices for source in sources for device in source.devices)


def _under_enrolled_names(source: Source, model: Model) -> Source:
    """Frames labelled by an address belong to the device that was enrolled under it."""
    owners = [model.addresses.get(device, ()) for device in source.devices]
    names = [own[0] if len(own) == 1 else device for own, device in zip(owners, source.devices, strict=True)]
    return replace(source, devices=tuple(names))


def _trained_on(sources: Sequence[Source], model: Model) -> list[str]:
    signed, cut = set(model.training["captures"]), model.pipeline.front_end.cut
    return [source.capture.name for source in sources if not signed.isdisjoint(signatures(cut(source.capture)))]
