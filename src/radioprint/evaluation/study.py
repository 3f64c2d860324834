"""Compares methods under one protocol, storing each finished run."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from radioprint.capture.opening import Hints
from radioprint.dataset.sources import find_sources
from radioprint.dataset.survey import kind_of
from radioprint.errors import RadioprintError
from radioprint.evaluation.contents import distinct
from radioprint.evaluation.custom import CustomMethod
from radioprint.evaluation.ledger import Entry, Ledger, Options, Order, key_of
from radioprint.evaluation.protocol import plan
from radioprint.evaluation.report import Report
from radioprint.evaluation.running import Remote, run_elsewhere, run_here
from radioprint.evaluation.workers import Workers
from radioprint.files import check_writable
from radioprint.model.model import PathLike, check_options
from radioprint.training.methods import ABLATIONS, METHODS, Settings, check_kind, find_method
from radioprint.training.settings import Budget, check_device, resolve_settings, setting_name
from radioprint.training.threads import use_threads

log = logging.getLogger(__name__)

DEFAULT_EPOCHS = {"iq": 30, "csi": None}  # without a preset or a budget from the user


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
    jobs: int | None = None,
    cluster: str | None = None,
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
        jobs: How many trainings run at once, each in a process of its own.
        cluster: The address of a Dask scheduler, whose workers have the data at the same path.

    The other arguments are those of `train` and `Model.identify`.
    """
    name, budget = os.fspath(data), Budget(seed=seed, epochs=epochs, steps=steps)
    check_options(fuse=fuse, false_reject=false_reject)
    check_device(None if cluster and device == "cuda" else device)  # only the workers need a GPU
    if output is not None:
        check_writable(Path(output), as_folder=True)
    hints, workers = Hints(format=format, sample_rate=sample_rate, bandwidth=bandwidth), Workers(jobs, cluster)
    workers.check()
    sources = find_sources(name, hints)
    kind = kind_of(sources)
    entries = _entries(name, kind, methods, _listed(ablate), settings or {})
    if not (epochs or steps or preset):
        budget = replace(budget, epochs=DEFAULT_EPOCHS[kind])
    sources, contents = distinct(sources)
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

    options, release = Options(budget, window, device, fuse, false_reject), version("radioprint")
    orders = []
    for number, draw in enumerate(protocol.draws):
        for label, entry in entries.items():
            key = key_of(release, label, entry.settings, contents, draw, number, *options)
            path = Path(output).absolute() / "runs" / f"{key}.npz" if output is not None and entry.storable else None
            orders.append(Order(number, draw, label, entry, path))
    ledger = Ledger(orders)
    if missing := ledger.missing():
        threads = use_threads() if any(order.entry.row.scorer for order in missing) else None
        if workers.elsewhere:
            remote = Remote(str(Path(name).absolute()), hints, key_of(release, contents), options, threads)
            run_elsewhere(workers, remote, kind, ledger)
        else:
            made = run_here(name, sources, options, missing)
            for order in missing:
                ledger.announce(order.number, order.label)
                ledger.add(next(made))
    runs = [ledger.runs[order.number, order.label] for order in orders]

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
) -> dict[str, Entry]:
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
        entries[label] = Entry(row, resolve_settings(label, row, kind, own), label not in custom)
        unused -= defaults.keys()
    if unused:
        raise RadioprintError(f"None of these methods has a setting {unused.pop()!r}. Check its spelling.")
    return entries
