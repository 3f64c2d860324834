"""The number of threads that torch trains with. It decides the order of sums, and so a network's exact weights."""

import os


def use_threads(count: int | None = None) -> int:
    """Set the number, by default to what it already is, and return it."""
    if count is not None:
        # Workers may share cores, which waiting threads would keep busy. This is read when torch loads.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import torch

    torch.set_num_threads(count or torch.get_num_threads())
    return torch.get_num_threads()
