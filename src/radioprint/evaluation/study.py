"""Compares methods under one protocol, storing each finished run."""

import hashlib
import logging
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from radioprint.capture.opening import Hints
from radioprint.capture.recording import BLOCK_SIZE, Recording
from radioprint.dataset.sources import Source, find_sources
from radioprint.dataset.store import first_copies
from radioprint.dataset.survey import kind_of
from radioprint.errors import RadioprintError
from radioprint.evaluation.custom import CustomMethod
from radioprint.evaluation.pictures import model_pictures, screening_picture
from radioprint.evaluation.protocol import Draw, plan, restricted
from radioprint.evaluation.report import Report
from radioprint.evaluation.runs import MAIN, Run, load_run, save_run
from radioprint.evaluation.testing import Tester
from radioprint.files import check_writable
from radioprint.model.model import PathLike, check_options
from radioprint.training.fitting import Trainer, load_dataset
from radioprint.training.methods import ABLATIONS, METHODS, Method, Settings, check_kind, find_method
from radioprint.training.settings import Budget, check_device, resolve_settings, setting_name

log = logging.getLogger(__name__)

DEFAULT_EPOCHS = {"iq": 30, "csi": None}  # without a preset or a budget from the user


class _Entry(NamedTuple):
    row: Method
    settings: Settings
    storable: bool = True
    """A researcher's own code may have changed since a run was stored."""


def compare(
    data: PathLike,
    output: PathLike | None = None,
    *,
    methods: Sequence[str | CustomMethod] | None = None,
    ablate: Sequence[str] = (),
    known: int | None = None,
    unknown: int | None = None,
    draws: int = 3,
    test_sessions: Sequence[str] = (),
    preset: str | None = None,
    fuse: int | None = None,
    false_reject: float | None = None,
    seed: int = 0,
    epochs: int | None = None,
    steps: int | None = None,
    window: int | None = None,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    format: str | None = None,
    sample_rate: float | None = None,
    bandwidth: int | None = None,
) -> Report:
    """Train and test several methods on the same draws of known and unknown devices.

    Args:
        data: Labelled captures, as for `train`.
        output: A folder for the report and the finished runs. A study that was interrupted goes on from there.
        methods: Names, or `CustomMethod`s. By default all that suit the data, or none beside an ablation.
        ablate: "mtpl" or "c2t-openmax", for the rows of that paper's ablation.
        known, unknown: Numbers of devices. By default three fifths are known, and the rest unknown.
        test_sessions: By default each draw tests another session.
        preset: A paper's protocol: "oracle", "deepcrf" or "deepcrf-openness".
        settings: Each goes to every method that has it.

    The other arguments are those of `train` and `Model.identify`.
    """
    name, budget = os.fspath(data), Budget(seed=seed, epochs=epochs, steps=steps)
    check_options(fuse=fuse, false_reject=false_reject)
    check_device(device)
    if output is not None:
        check_writable(Path(output) / "report.html")
    sources = find_sources(name, Hints(format=format, sample_rate=sample_rate, bandwidth=bandwidth))
    kind = kind_of(sources)
    entries = _entries(name, kind, methods, _listed(ablate), settings or {})
    if not (epochs or steps or preset):
        budget = replace(budget, epochs=DEFAULT_EPOCHS[kind])
    sources, contents = _distinct(sources)
    protocol = plan(
        name,
        sources,
        known=known,
        unknown=unknown,
        draws=draws,
        test_sessions=_listed(test_sessions),
        preset=preset,
        seed=seed,
    )
    log.info("Holding out %s. %d methods, %d draws.", protocol.held_out, len(entries), len(protocol.draws))

    runs: list[Run] = []
    durations: list[float] = []
    total = len(entries) * len(protocol.draws)
    for number, draw in enumerate(protocol.draws):
        runner = _Runner(name, sources, draw, number, budget, window, device, fuse, false_reject)
        for label, entry in entries.items():
            inputs = (
                version("radioprint"),
                label,
                entry.settings,
                contents,
                draw,
                number,
                budget,
                window,
                device,
                fuse,
                false_reject,
            )
            key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]
            path = Path(output) / "runs" / f"{key}.npz" if output is not None and entry.storable else None
            run = load_run(path) if path else None
            left = timedelta(seconds=round(sum(durations) / max(1, len(durations)) * (total - len(runs))))
            status = ", stored earlier" if run else f", about {left} left" * bool(durations)
            log.info("Run %d of %d: %s, draw %d%s", len(runs) + 1, total, label, number + 1, status)
            if run is None:
                began, run = time.monotonic(), runner.run(label, entry)
                durations.append(time.monotonic() - began)
                if path and run.error is None:
                    save_run(run, path)
            runs.append(run)

    setup = {
        "data": name,
        "kind": kind,
        "held_out": protocol.held_out,
        "pooled": protocol.pooled,
        "preset": preset,
        "test_sessions": [list(draw.test_sessions) for draw in protocol.draws],
        "ablations": list(_listed(ablate)),
        "settings": {label: dict(entry.settings) for label, entry in entries.items()},
    }
    report = Report(runs, setup | vars(budget) | {"window": window, "fuse": fuse, "false_reject": false_reject})
    if output is not None:
        report.save(output)
    return report


def _listed(items: Sequence[Any]) -> Sequence[Any]:
    return [items] if isinstance(items, str) else items


def _entries(
    name: str, kind: str, methods: Sequence[str | CustomMethod] | None, ablate: Sequence[str], changes: Settings
) -> dict[str, _Entry]:
    if methods is None:
        methods = [] if ablate else [label for label, row in METHODS.items() if kind in row.kinds]
    custom = {method.name: method.row() for method in _listed(methods) if isinstance(method, CustomMethod)}
    if taken := custom.keys() & METHODS.keys():
        raise RadioprintError(f"{taken.pop()} is the name of a built-in method. Give your own another name.")
    labels = [getattr(method, "name", method) for method in _listed(methods)]
    rows = {label: custom.get(label) or find_method(label) for label in labels}
    for paper in ablate:
        if paper not in ABLATIONS:
            raise RadioprintError(f"There is no ablation of {paper!r}. Use {' or '.join(ABLATIONS)}.")
        rows |= {paper: METHODS[paper]} | {f"{paper}: {change}": row for change, row in ABLATIONS[paper].items()}
    if not rows:
        raise RadioprintError("There is no method to compare. Name some, or leave out --methods.")
    entries, unused = {}, set(map(setting_name, changes))
    for label, row in rows.items():
        check_kind(label, row, kind, name)
        # What an ablation has switched off stays off.
        defaults = resolve_settings(label, row, kind, {})
        own = {
            k: v for k, v in changes.items() if setting_name(k) in defaults and row.settings.get(setting_name(k)) != 0
        }
        entries[label] = _Entry(row, resolve_settings(label, row, kind, own), label not in custom)
        unused -= defaults.keys()
    if unused:
        raise RadioprintError(f"None of these methods has a setting {unused.pop()!r}. Check its spelling.")
    return entries


def _distinct(sources: Sequence[Source]) -> tuple[list[Source], list[str]]:
    """The sources without copies, which would be on both sides of a split; and a hash of all that each holds."""
    first = first_copies(sources, map(_content, sources))
    if len(first) < len(sources):
        log.warning("Left out %d captures that are copies of others", len(sources) - len(first))
    labels = [(s.devices, s.session, dict(s.addresses), getattr(s.capture, "labels", ())) for s in first.values()]
    return list(first.values()), [f"{content}{label}" for content, label in zip(first, labels, strict=True)]


def _content(source: Source) -> str:
    capture, digest = source.capture, hashlib.sha256()
    if isinstance(capture, Recording):
        digest.update(repr((capture.sample_rate, capture.frequency, capture.row_length)).encode())
        for block in capture.read(BLOCK_SIZE):
            digest.update(block.data)
    else:
        for frames in capture.read(Counter()):
            for value in vars(frames).values():
                digest.update(value.tobytes() if hasattr(value, "tobytes") else repr(value).encode())
    return digest.hexdigest()


@dataclass
class _Runner:
    """Runs methods on one draw. Its training data is read only if some run is not stored."""

    name: str
    sources: Sequence[Source]
    draw: Draw
    number: int
    budget: Budget
    window: int | None
    device: str | None
    fuse: int | None
    false_reject: float | None

    @cached_property
    def trainer(self) -> Trainer:
        dataset = load_dataset(list(restricted(self.sources, self.draw.train)), self.window, self.name)
        front_end, tested = dataset.front_end, list(restricted(self.sources, self.draw.test))
        if not any(len(s.labelled(batch, front_end.extent)) for s in tested for batch in front_end.cut(s.capture)):
            raise RadioprintError(
                f"{tested[0].capture.name}: is held out for testing, but neither it nor any other test capture holds "
                "a signal. Remove the captures that have none."
            )
        log.info("Input: %s. Known: %s", dataset.front_end, ", ".join(dataset.devices))
        return Trainer(dataset, replace(self.budget, seed=self.budget.seed + self.number), self.device)

    def run(self, label: str, entry: _Entry) -> Run:
        draw, trainer = self.draw, self.trainer
        sessions = tuple(dict.fromkeys(source.session for source in self.sources))
        run = Run(method=label, draw=self.number, known=draw.known, unknown=draw.unknown, sessions=sessions)
        try:
            fitted = trainer.fit(entry.row, entry.settings)
            tested = Tester(
                pipeline=fitted.pipeline,
                devices=draw.known + draw.unknown,
                sessions=sessions,
                fuse=self.fuse,
                false_reject=self.false_reject,
            ).test(*(list(restricted(self.sources, parts)) for parts in (draw.test, draw.same_session)))
            if not len(tested.decisions[MAIN]):
                raise RadioprintError("The test captures hold no signal.")
        except Exception as error:  # one method's failure, a researcher's own included, must not cost the others
            log.warning("%s failed: %s", label, error)
            return replace(run, error=str(error) or type(error).__name__)
        pictures = {}
        if self.number == 0 and ": " not in label:
            pictures = model_pictures(fitted.pipeline, tested, len(draw.known), len(draw.unknown))
            if fitted.embedded and "confidence" in entry.settings and entry.row.output == "logits":
                pictures["screening"] = screening_picture(fitted.embedded, entry.settings["confidence"])
        speeds = {"train_seconds": fitted.seconds, "windows_per_second": tested.windows_per_second}
        return replace(run, decisions=tested.decisions, pictures=pictures, **speeds)  # type: ignore[arg-type]
