"""Makes a study's runs, in this process or in workers."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from itertools import chain, groupby
from pathlib import Path

from radioprint.capture.opening import Hints
from radioprint.dataset.labels import Source
from radioprint.dataset.sources import find_sources
from radioprint.errors import RadioprintError
from radioprint.evaluation.contents import distinct
from radioprint.evaluation.ledger import Entry, Ledger, Options, Order, key_of, store
from radioprint.evaluation.pictures import model_pictures, screening_picture
from radioprint.evaluation.protocol import Draw, restricted
from radioprint.evaluation.runs import MAIN, Run
from radioprint.evaluation.testing import Tester
from radioprint.evaluation.workers import Workers
from radioprint.training.fitting import Trainer, load_dataset
from radioprint.training.settings import Budget, check_device, make_recipe
from radioprint.training.threads import use_threads

log = logging.getLogger(__name__)


def run_here(name: str, sources: Sequence[Source], options: Options, orders: Sequence[Order]) -> Iterator[Run]:
    for (number, draw), own in groupby(orders, lambda order: (order.number, order.draw)):
        runner = _Runner(name, sources, draw, number, *options)
        yield from (runner.run(order.label, order.entry) for order in own)


@dataclass(frozen=True)
class Remote:
    """What a worker needs to make runs. It opens the captures itself, so that only results are sent."""

    data: str
    hints: Hints
    content: str
    options: Options
    threads: int | None

    def run(self, orders: Sequence[Order]) -> list[Run]:
        if not Path(self.data).exists():
            raise RadioprintError(f"{self.data}: does not exist on a worker. Give every worker the data at this path.")
        sources, contents = distinct(find_sources(self.data, self.hints))
        if key_of(version("radioprint"), contents) != self.content:
            raise RadioprintError(
                f"{self.data}: a worker found other captures there, or has another release of radioprint. Give every "
                "worker the same of both, and leave the data alone while a study runs."
            )
        check_device(self.options.device)
        if any(order.entry.row.scorer for order in orders):
            use_threads(self.threads)
        runs = []
        for order, run in zip(orders, run_here(self.data, sources, self.options, orders), strict=True):
            store(run, order)
            runs.append(run)
        return runs


def run_elsewhere(workers: Workers, remote: Remote, kind: str, ledger: Ledger) -> None:
    """One task for the runs of a draw that share any training. A worker on this machine stores each as it ends."""
    groups: defaultdict[Hashable, list[Order]] = defaultdict(list)
    for order in ledger.missing():
        shared = order.number, _training(kind, order.entry, remote.options.budget)
        groups[shared].append(order._replace(path=None) if workers.cluster else order)
    log.info("Sharing %d tasks among the workers", len(groups))
    with closing(workers.run([partial(remote.run, orders) for orders in groups.values()])) as results:
        for run in chain.from_iterable(results):
            ledger.add(run)
            ledger.announce(run.draw, run.method, done=True)


def _training(kind: str, entry: Entry, budget: Budget) -> Hashable:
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

    def run(self, label: str, entry: Entry) -> Run:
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
