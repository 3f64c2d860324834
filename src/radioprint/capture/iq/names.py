"""The frequency and sample rate that recording tools put in file names."""

import re

from radioprint.errors import RadioprintError

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_GQRX = re.compile(r"gqrx_\d{8}_\d{6}_(\d+)_(\d+)_fc")
_URH = re.compile(r"-(\d+(?:_\d+)?[kmg]?)hz-(\d+(?:_\d+)?[kmg]?)sps")
_TOKEN = re.compile(r"(?<![a-z\d])(?<!\d\.)(\d+(?:\.\d+)?)([kmg]?)(hz|sps)?(?![a-z\d])")


def parse_hertz(text: str) -> float:
    """Read a rate or frequency such as ``250000``, ``2e6``, ``250k`` or ``2.4 MS/s``."""
    number = re.sub(r"\s|hz$|sps$|s/s$", "", text.lower())
    prefix = number[-1] if number.endswith(("k", "m", "g")) else ""
    try:
        return round(float(number.removesuffix(prefix)) * _PREFIXES[prefix], 6)
    except ValueError:
        raise RadioprintError(f"{text!r} is not a rate. Write it like 250000, 250k or 2.4M.") from None


def tuning_in_name(stem: str) -> tuple[float | None, float | None]:
    """The (frequency, sample rate) in a name written by gqrx, URH, rtl_433 or SDR#."""
    stem = stem.lower()
    if match := _GQRX.search(stem) or _URH.search(stem):
        return parse_hertz(match[1].replace("_", ".")), parse_hertz(match[2].replace("_", "."))
    found: dict[str, float] = {}
    for number, prefix, unit in _TOKEN.findall(stem):
        found.setdefault(unit or prefix, parse_hertz(number + prefix))
    sample_rate = found.get("sps", found.get("k"))
    # With no rate beside it, "3m" is more likely a distance than a frequency.
    return found.get("hz", found.get("m") if sample_rate else None), sample_rate
