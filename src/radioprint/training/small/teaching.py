"""The forms that a small network can take, and its training."""

import math
from dataclasses import dataclass

import numpy as np

from radioprint.dataset.store import Dataset, Rows
from radioprint.model.network import NetworkEncoder
from radioprint.model.pipeline import Encoder
from radioprint.training.checkpoint import Checkpoint
from radioprint.training.complex_net import ComplexEncoder
from radioprint.training.export.small_graph import export_small
from radioprint.training.feed import Feed
from radioprint.training.loop import run_stage, seeded
from radioprint.training.methods import Embedded
from radioprint.training.objectives import Mimic, Task
from radioprint.training.recipe import Recipe
from radioprint.training.small.agreement import Agreement
from radioprint.training.small.lessons import Lessons
from radioprint.training.small.nets import FilterBank, PlainCsi, Small
from radioprint.training.small.pruning import prune

SLIM_WIDTHS = (32, 32, 32, 48, 64, 64, 96, 128, 128)
"""Of the trained 128. The long maps cost the most, and ONNX Runtime works on 8 or 16 channels at a time."""
_PRUNED_ON = 1 << 20  # samples


@dataclass(frozen=True, kw_only=True)
class Form:
    name: str
    batch_size: int
    learning_rate: float
    passes: int
    most_steps: int
    fall: float
    """How much less accurate than its teacher it may be."""
    output_error: float = math.inf
    follows_noise: bool = True
    """On I/Q, a narrower network cannot repeat how the full one scatters with each window's payload and noise."""

    def accepts(self, agreement: Agreement) -> bool:
        excused = 0.0 if self.follows_noise else agreement.scatter
        return agreement.holds(fall=self.fall, output_error=self.output_error + excused)


SLIM = {
    "iq": Form(
        name="slim",
        batch_size=32,
        learning_rate=2e-3,
        passes=2,
        most_steps=4000,
        fall=0.005,
        output_error=0.1,
        follows_noise=False,
    ),
    "csi": Form(
        name="slim", batch_size=128, learning_rate=6e-3, passes=3, most_steps=10_000, fall=0.005, output_error=0.1
    ),
}
STUDENT = {
    "iq": Form(name="student", batch_size=96, learning_rate=1e-2, passes=6, most_steps=4000, fall=0.01),
    "csi": Form(name="student", batch_size=128, learning_rate=1e-2, passes=3, most_steps=10_000, fall=0.01),
}


@dataclass(frozen=True)
class School:
    """Where small networks are taught: a data set's training rows, and the means to train."""

    dataset: Dataset
    rows: Rows
    feed: Feed
    checkpoint: Checkpoint

    def teach(
        self, form: Form, teacher: Encoder, embedded: Embedded, steps: int, seed: int, trained: object
    ) -> NetworkEncoder:
        """`embedded` holds the teacher's outputs, and `trained` is its encoder in torch, where there is one."""
        kind, width, outputs = self.dataset.front_end.kind, self.dataset.front_end.width, embedded.values.shape[1]
        lessons = Lessons(self.dataset, self.rows, self.feed, teacher, embedded, passes=form.passes, steps=steps)
        recipe = Recipe(objective="mimic", batch_size=form.batch_size, warm_up=20, halve_after=None, seed=seed)
        with seeded(seed, self.feed.device):
            small: Small
            if isinstance(trained, ComplexEncoder):
                count = min(_PRUNED_ON // width, 4 * len(self.rows))
                small = prune(trained, SLIM_WIDTHS, lessons.draw(count, np.random.default_rng(seed))[0])
                small.rescale(1 / lessons.scale, -lessons.shift / lessons.scale)
            elif kind == "iq":
                small = FilterBank(outputs, 64 if width >= 256 else 32)  # a short window has a smaller teacher
            elif form.name == "slim":
                small = PlainCsi(width, outputs, channels=32, hidden=64, strides=(1, 1, 2, 1, 1))
            else:
                small = PlainCsi(width, outputs, channels=16, hidden=32, strides=(1, 1, 2, 1, 2))
            mimic = Mimic(small, Task(kind, width, outputs, len(self.dataset.devices)), recipe)
            title = f"Teaching the {form.name} network"
            run_stage(title, mimic, lessons, self.checkpoint, learning_rate=form.learning_rate, steps=steps)
        small.cpu().rescale(lessons.scale, lessons.shift)
        return export_small(small, width, halved=form.name == "student")
