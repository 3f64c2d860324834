"""The baseline for every speed ratio: MTPL as a first PyTorch version would have it.

Eager float32, four real convolutions for each complex one, 4800-sample windows, at its best batch size.
"""

import time

import torch
from torch import nn
from torch.nn import functional

WINDOW = 4800


class FourRealConvolutions(nn.Module):
    def __init__(self, inputs, outputs=64, layer=nn.Conv1d, **options):
        super().__init__()
        self.real, self.imag = (layer(inputs, outputs, 3, padding=1, **options) for _ in range(2))

    def forward(self, signal):
        i, q = signal.chunk(2, dim=1)
        return torch.cat([self.real(i) - self.imag(q), self.real(q) + self.imag(i)], dim=1)


def plain_encoder():
    layers = []
    for block in range(9):
        layers += [FourRealConvolutions(64 if block else 1), nn.ReLU(), nn.BatchNorm1d(128), nn.MaxPool1d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * (WINDOW >> 9), 128)).eval()


def plain_decoder():
    layers = [nn.Linear(128, 128 * 10), nn.Unflatten(1, (128, 10))]
    for length in (19, 38, 75, 150, 300, 600, 1200, 2400, 4800):
        outputs = 1 if length == WINDOW else 64
        layers += [FourRealConvolutions(64, outputs, nn.ConvTranspose1d, stride=2, output_padding=1 - length % 2)]
        layers += [nn.ReLU(), nn.BatchNorm1d(128)] * (length < WINDOW)
    return nn.Sequential(*layers)


def plain_update(device, radios=10):
    """A function that makes one update of MTPL's training on a batch."""
    classifier = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, radios))
    parts = nn.ModuleList([plain_encoder(), plain_decoder(), classifier, nn.Embedding(radios, 128)]).to(device).train()
    (encoder, decoder, classifier, prototypes), optimiser = parts, torch.optim.Adam(parts.parameters())

    def update(batch):
        features, labels = encoder(batch), torch.randint(radios, (len(batch),), device=device)
        loss = functional.cross_entropy(classifier(features), labels)
        loss += 0.05 * (features - prototypes(labels)).square().sum(1).mean()
        loss += 0.1 * functional.mse_loss(decoder(features), batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss

    return update


def rows_per_second(work, batch, seconds):
    work(batch).sum().item()  # reading a value waits for a GPU
    done, began = 0, time.perf_counter()
    while not done or time.perf_counter() - began < seconds:
        result, done = work(batch), done + len(batch)
    result.sum().item()
    return done / (time.perf_counter() - began)


def best_rate(work, shape, sizes, seconds, device="cpu"):
    """(rows a second, the batch size that gave it). The network alone: no start-up, reading or segmenting."""
    batches = [torch.randn(size, *shape, device=device) for size in sizes]
    best = max(batches, key=lambda batch: rows_per_second(work, batch, seconds / 5))
    return rows_per_second(work, best, seconds), len(best)


@torch.inference_mode()
def plain_rate(seconds=4, device="cpu"):
    sizes = (1, 2, 4, 8, 16, 32) if device == "cpu" else (64, 128, 256, 512, 1024)
    return best_rate(plain_encoder().to(device), (2, WINDOW), sizes, seconds, device)


def plain_training_rate(seconds=4, device="cpu"):
    sizes = (4, 8, 16, 32) if device == "cpu" else (64, 128, 256, 512)
    return best_rate(plain_update(device), (2, WINDOW), sizes, seconds, device)


if __name__ == "__main__":
    print("inference: {:.0f} windows a second at batch size {}".format(*plain_rate()))
    print("training: {:.1f} windows a second at batch size {}".format(*plain_training_rate()))
