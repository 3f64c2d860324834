"""The processes that share one training: one alone, or those that `torchrun` started."""

import atexit
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import distributed, nn

from radioprint.errors import RadioprintError

log = logging.getLogger(__name__)

_Value = TypeVar("_Value")


def pick_device(name: str | None) -> torch.device:
    """The GPU if there is one, unless the user names a device."""
    if name == "cuda" and not torch.cuda.is_available():
        raise RadioprintError("--device cuda was asked for, but torch finds no GPU. Use --device cpu.")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


@dataclass(frozen=True)
class Team:
    """Every member draws the same batches and works on its share, so the updates are those of one process."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Team":
        """Meet the other processes of this `torchrun`, each on a GPU of its own if GPUs are used."""
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            if device.index >= (count := torch.cuda.device_count()):
                raise RadioprintError(f"torchrun started more processes than the {count} GPUs. Lower --nproc-per-node.")
            torch.cuda.set_device(device)
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
        log.info("Sharing the training between %d processes", distributed.get_world_size())
        return cls(device, distributed.get_rank(), distributed.get_world_size())

    def share(self, count: int) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
        """This member's places in a batch. Shares are equal, so a few places may be taken twice."""
        return np.arange(self.rank, -(-count // self.size) * self.size, self.size) % count

    def averaging(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the team."""
        return module if self.size == 1 else nn.parallel.DistributedDataParallel(module)

    def level(self, module: nn.Module) -> None:
        """Give all members the leader's batch-norm statistics."""
        for buffer in module.buffers() if self.size > 1 else ():
            distributed.broadcast(buffer, 0)

    def mean(self, values: list[float]) -> float:
        """Of all members' values."""
        totals = torch.tensor([sum(values), len(values)], dtype=torch.float64, device=self.device)
        if self.size > 1:
            distributed.all_reduce(totals)
        return float(totals[0] / totals[1])

    @contextmanager
    def together(self) -> Iterator[None]:
        """A mistake that one member finds stops all with its message. Otherwise the rest would wait for it."""
        found = ""
        try:
            yield
        except RadioprintError as error:
            if self.size == 1:
                raise
            found = str(error)
        messages = [found] * self.size
        if self.size > 1:
            distributed.all_gather_object(messages, found)
        if any(messages):
            raise RadioprintError(max(messages))

    def leaders(self, value: _Value) -> _Value:
        """What the first member passed."""
        held = [value]
        if self.size > 1:
            distributed.broadcast_object_list(held, 0)
        return held[0]
