"""The one training loop."""

import copy
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass

import torch
from torch import Tensor, nn

from radioprint.errors import RadioprintError
from radioprint.training.checkpoint import Checkpoint, State, under, within
from radioprint.training.feed import Batches
from radioprint.training.muon import Muon
from radioprint.training.objectives import Objective
from radioprint.training.progress import progress

log = logging.getLogger(__name__)

_SETTLING = 10  # updates in which batch norm takes a plain mean, so that a short run does not end on its initial one
_WORTH_COMPILING = 2000  # updates


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def compiles(device: torch.device, updates: float) -> bool:
    """Compiling takes about a minute, and its kernels need a GPU of compute capability 7 or later."""
    return device.type == "cuda" and updates >= _WORTH_COMPILING and torch.cuda.get_device_capability(device)[0] >= 7


def compiled(module: nn.Module) -> Callable[..., Tensor]:
    """Fused kernels, replayed as CUDA graphs. Batches come in two sizes, and each size gets a graph of its own."""
    torch.compiler.reset()  # all objectives share one `forward`, which may be compiled only a few times
    graphs = torch.compile(module, mode="reduce-overhead", dynamic=False)

    def step(*batch: Tensor) -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()
        return graphs(*batch)

    return step


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The caller's random state is left as it was."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        torch.manual_seed(seed)
        yield


@dataclass
class _Position:
    """How far a stage has come."""

    learning_rate: float
    step: int = 0
    best_loss: float = math.inf
    stale: int = 0
    """Epochs since the best validation loss."""


class _Stage:
    """All that changes while an objective trains."""

    def __init__(self, objective: Objective, feed: Batches, learning_rate: float) -> None:
        recipe, self._device = objective.recipe, feed.device
        self._objective, self._feed = objective.to(feed.device), feed
        self._optimiser = (
            Muon(objective.parameters())
            if recipe.mimics
            else torch.optim.Adam(objective.parameters(), weight_decay=recipe.weight_decay, fused=True)
        )
        self._precision = torch.autocast(
            feed.device.type, torch.bfloat16, enabled=has_bfloat16(feed.device) and not recipe.mimics
        )
        self.generator = torch.Generator(feed.device).manual_seed(recipe.seed)
        self.at, self.best = _Position(learning_rate), State()

    def update(self, loss_of: Callable[..., Tensor], batch: tuple[Tensor, Tensor], total: float) -> None:
        self.at.step += 1
        recipe, step = self._objective.recipe, self.at.step
        share = min(1, step / recipe.warm_up) * (1 - (step - 1) / total if recipe.mimics else 1)
        self._optimiser.param_groups[0]["lr"] = self.at.learning_rate * share
        self._objective.train()
        for module in self._objective.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.momentum = 1 / min(step, _SETTLING)
        self._optimiser.zero_grad()
        with self._precision:
            loss = loss_of(*batch)
        loss.backward()
        self._optimiser.step()

    def validate(self) -> bool:
        """Keep the state if it is the best so far, and say whether the loss is still a number."""
        objective, recipe, at = self._objective.eval(), self._objective.recipe, self.at
        self._feed.team.level(objective)
        with torch.no_grad(), self._precision:
            loss = self._feed.team.mean(
                [objective(*batch).item() for batch in self._feed.validation(recipe.batch_size)]
            )
        at.stale = 0 if loss < at.best_loss else at.stale + 1
        if not at.stale:
            at.best_loss, self.best = loss, copy.deepcopy(objective.state_dict())
        elif recipe.halve_after and at.stale % recipe.halve_after == 0:
            at.learning_rate /= 2
        return math.isfinite(loss)

    def state(self) -> State:
        state = {name: torch.tensor(value, dtype=torch.float64) for name, value in asdict(self.at).items()}
        for number, moments in self._optimiser.state_dict()["state"].items():
            state |= under(f"optimiser/{number}", moments)
        state |= under(self._device.type, {name: source.get_state() for name, source in self._generators().items()})
        return state | under("now", self._objective.state_dict()) | under("best", self.best)

    def restore(self, state: State) -> None:
        self.at = _Position(**{name: type(value)(state[name]) for name, value in asdict(self.at).items()})
        self._objective.load_state_dict(within(state, "now"))
        self.best, optimiser = within(state, "best"), self._optimiser.state_dict()
        numbers = optimiser["param_groups"][0]["params"]
        optimiser["state"] = {
            number: moments for number in numbers if (moments := within(state, f"optimiser/{number}"))
        }
        self._optimiser.load_state_dict(optimiser)
        for name, value in within(state, self._device.type).items():  # another kind of device draws afresh
            self._generators()[name].set_state(value)

    def _generators(self) -> dict[str, torch.Generator]:
        on_gpu = self._device.type == "cuda"
        default = torch.cuda.default_generators[torch.cuda.current_device()] if on_gpu else torch.default_generator
        return {"augmentation": self.generator, "dropout": default}


def run_stage(
    title: str, objective: Objective, feed: Batches, checkpoint: Checkpoint, *, learning_rate: float, steps: int | None
) -> int:
    """Train, leave the objective in its state of least validation loss, and return the number of updates."""
    saved, recipe = checkpoint.stage(title), objective.recipe
    if "updates" in saved:
        log.info("%s: finished, in the checkpoint", title)
        objective.eval().load_state_dict(within(saved, "best"))
        return int(saved["updates"])
    per_epoch = feed.steps_per_epoch(recipe.batch_size)
    total = min(recipe.epochs * per_epoch, math.inf if steps is None else steps)
    stage = _Stage(objective, feed, learning_rate)
    if saved:
        stage.restore(saved)
        log.info("%s: resuming from the checkpoint at step %d of %d", title, stage.at.step, total)
    at, eager = stage.at, feed.team.averaging(objective)
    fast = compiled(eager) if compiles(feed.device, total - at.step) and not recipe.mimics else eager
    batches = feed.training(recipe.batch_size, recipe.seed, stage.generator, at.step)

    with closing(batches), progress(title, int(total), at.step) as advance:
        while at.step < total and at.stale != recipe.patience:
            stage.update(eager if at.step < _SETTLING else fast, next(batches), total)
            if (at.step == total or at.step % per_epoch == 0) and not stage.validate():
                break
            if checkpoint.due:
                checkpoint.save(title, stage.state())
            best = f", best validation loss {at.best_loss:.4f}" * bool(stage.best)
            advance(f"epoch {math.ceil(at.step / per_epoch)}{best}")

    if total and not stage.best:
        if not recipe.mimics:  # which would take the trained network with it
            checkpoint.discard()
        raise RadioprintError("Training diverged: the loss is not a number. Lower it with --set learning_rate=...")
    objective.eval().load_state_dict(stage.best or objective.state_dict())
    checkpoint.save(title, under("best", objective.state_dict()) | {"updates": torch.tensor(at.step)})
    return at.step
