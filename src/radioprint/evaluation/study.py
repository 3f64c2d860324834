"""Compares methods under one protocol, storing each finished run."""

import hashlib
import logging
import os
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, partial
from importlib.metadata import version
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

from radioprint.capture.opening import Hints
from radioprint.dataset.sources import Source, find_sources
from radioprint.dataset.survey import kind_of
from radioprint.errors import RadioprintError
from radioprint.evaluation.contents import distinct
from radioprint.evaluation.custom import CustomMethod
from radioprint.evaluation.pictures import model_pictures, screening_picture
from radioprint.evaluation.protocol import Draw, plan, restricted
from radioprint.evaluation.report import Report
from radioprint.evaluation.runs import MAIN, Run, load_run, save_run
from radioprint.evaluation.testing import Tester
from radioprint.evaluation.workers import Workers
from radioprint.files import check_writable
from radioprint.model.model import PathLike, check_options
from radioprint.training.fitting import Trainer, load_dataset
from radioprint.training.methods import ABLATIONS, METHODS, Method, Settings, check_kind, find_method
from radioprint.training.settings import Budget, check_device, make_recipe, resolve_settings, setting_name
from radioprint.training.threads import use_threads

log = logging.getLogger(__name__)

DEFAULT_EPOCHS = {"iq": 30, "csi": None}  # without a preset or a budget from the user


class _Entry(NamedTuple):
    row: Method
    settings: Settings
    storable: bool = True
    """A researcher's own code may have changed since a run was stored."""


class _Options(NamedTuple):
    """What every run of a study has in common."""

    budget: Budget
    window: int | None
    device: str | None
    fuse: int | None
    false_reject: float | None


class _Order(NamedTuple):
    """A run that is to be made, and where it is to be stored."""

    number: int
    draw: Draw
    label: str
    entry: _Entry
    path: Path | None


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

    options, release = _Options(budget, window, device, fuse, false_reject), version("radioprint")
    orders = []
    for number, draw in enumerate(protocol.draws):
        for label, entry in entries.items():
            key = _hash(release, label, entry.settings, contents, draw, number, *options)
            path = Path(output).absolute() / "runs" / f"{key}.npz" if output is not None and entry.storable else None
            orders.append(_Order(number, draw, label, entry, path))
    ledger = _Ledger(orders)
    if missing := ledger.missing():
        threads = use_threads() if any(order.entry.row.scorer for order in missing) else None
        if workers.elsewhere:
            remote = _Remote(str(Path(name).absolute()), hints, _hash(release, contents), options, threads)
            _run_elsewhere(workers, remote, kind, ledger)
        else:
            made = _run_here(name, sources, options, missing)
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


def _hash(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:24]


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


class _Ledger:
    """The runs of a study that are finished: found in its folder, or stored there as they come."""

    def __init__(self, orders: Sequence[_Order]) -> None:
        self._orders = {(order.number, order.label): order for order in orders}
        self.runs: dict[tuple[int, str], Run] = {}
        for (number, label), order in self._orders.items():
            if order.path and (run := load_run(order.path)):
                self.runs[number, label] = run
                log.info("Run %d of %d: %s, draw %d, stored earlier", len(self.runs), len(orders), label, number + 1)
        self._stored, self._began = len(self.runs), time.monotonic()

    def missing(self) -> list[_Order]:
        return [order for key, order in self._orders.items() if key not in self.runs]

    def add(self, run: Run) -> None:
        self.runs[run.draw, run.method] = run
        _store(run, self._orders[run.draw, run.method])

    def announce(self, number: int, label: str, *, done: bool = False) -> None:
        made, total = len(self.runs) - self._stored, len(self._orders)
        left = timedelta(seconds=round((time.monotonic() - self._began) / max(1, made) * (total - len(self.runs))))
        status = ", done" * done + f", about {left} left" * bool(made and left)
        log.info("Run %d of %d: %s, draw %d%s", len(self.runs) + (not done), total, label, number + 1, status)


def _store(run: Run, order: _Order) -> None:
    if order.path and run.error is None:
        save_run(run, order.path)


def _run_here(name: str, sources: Sequence[Source], options: _Options, orders: Sequence[_Order]) -> Iterator[Run]:
    for (number, draw), own in groupby(orders, lambda order: (order.number, order.draw)):
        runner = _Runner(name, sources, draw, number, *options)
        yield from (runner.run(order.label, order.entry) for order in own)


@dataclass(frozen=True)
class _Remote:
    """What a worker needs to make runs. It opens the captures itself, so that only results are sent."""

    data: str
    hints: Hints
    content: str
    options: _Options
    threads: int | None

    def run(self, orders: Sequence[_Order]) -> list[Run]:
        if not Path(self.data).exists():
            raise RadioprintError(f"{self.data}: does not exist on a worker. Give every worker the data at this path.")
        sources, contents = distinct(find_sources(self.data, self.hints))
        if _hash(version("radioprint"), contents) != self.content:
            raise RadioprintError(
                f"{self.data}: a worker found other captures there, or has another release of radioprint. Give every "
                "worker the same of both, and leave the data alone while a study runs."
            )
        check_device(self.options.device)
        if any(order.entry.row.scorer for order in orders):
            use_threads(self.threads)
        runs = []
        for order, run in zip(orders, _run_here(self.data, sources, self.options, orders), strict=True):
            _store(run, order)
            runs.append(run)
        return runs


def _run_elsewhere(workers: Workers, remote: _Remote, kind: str, ledger: _Ledger) -> None:
    """One task for the runs of a draw that share any training. A worker on this machine stores each as it ends."""
    groups: defaultdict[Hashable, list[_Order]] = defaultdict(list)
    for order in ledger.missing():
        shared = order.number, _training(kind, order.entry, remote.options.budget)
        groups[shared].append(order._replace(path=None) if workers.cluster else order)
    log.info("Sharing %d tasks among the workers", len(groups))
    with closing(workers.run([partial(remote.run, orders) for orders in groups.values()])) as results:
        for run in chain.from_iterable(results):
            ledger.add(run)
            ledger.announce(run.draw, run.method, done=True)


def _training(kind: str, entry: _Entry, budget: Budget) -> Hashable:
    """Equal for methods that share a network, or its first stage."""
    if entry.row.scorer is None:
        return None
    recipe = make_recipe(kind, entry.row, entry.settings, budget)
    return ("stage I", recipe.encoder) if recipe.contrastive else recipe


@dataclass
class _Runner:
    """Runs methods on one draw."""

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
                frequencies=trainer.dataset.frequencies,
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
