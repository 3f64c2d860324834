"""The baseline for every speed ratio: MTPL's encoder as a first PyTorch version would have it.

Eager float32, four real convolutions for each complex one, 4800-sample windows, at its best batch size.
"""

import time

import torch
from torch import nn

WINDOW = 4800


class FourRealConvolutions(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.real, self.imag = nn.Conv1d(inputs, 64, 3, padding=1), nn.Conv1d(inputs, 64, 3, padding=1)

    def forward(self, signal):
        i, q = signal.chunk(2, dim=1)
        return torch.cat([self.real(i) - self.imag(q), self.real(q) + self.imag(i)], dim=1)


def plain_encoder():
    layers = []
    for block in range(9):
        layers += [FourRealConvolutions(64 if block else 1), nn.ReLU(), nn.BatchNorm1d(128), nn.MaxPool1d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * (WINDOW >> 9), 128)).eval()


@torch.inference_mode()
def windows_per_second(encoder, batch_size, seconds):
    batch = torch.randn(batch_size, 2, WINDOW)
    encoder(batch)
    done, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        done += len(encoder(batch))
    return done / elapsed


def plain_rate(seconds=5):
    """(windows a second, the batch size that gave it). The network alone: no start-up, reading or segmenting."""
    encoder = plain_encoder()
    best = max((1, 2, 4, 8, 16, 32), key=lambda size: windows_per_second(encoder, size, seconds / 5))
    return windows_per_second(encoder, best, seconds), best


if __name__ == "__main__":
    print("{:.0f} windows a second at batch size {}".format(*plain_rate()))
