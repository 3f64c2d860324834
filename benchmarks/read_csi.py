"""Time the CSI readers, and csiread where it reads the same file, on enlarged copies of the sample captures.

    python benchmarks/read_csi.py [--frames N] [--repeats N]

The samples are found through RADIOPRINT_TEST_DATA (default ../shared/data).
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import csiread

from radioprint.capture.csi import open_csi

PCAP_HEADER = 24
SAMPLES: dict[str, Callable[[str], object] | None] = {
    "intel5300/ap.dat": lambda path: csiread.Intel(path, 3, 2, if_report=False).read(),
    "atheros/ath.dat": lambda path: csiread.Atheros(path, 3, 2, if_report=False).read(),
    "nexmon/4339.pcap": lambda path: csiread.Nexmon(path, "4339", 80, if_report=False).read(),
    "nexmon/43455c0.pcap": lambda path: csiread.Nexmon(path, "43455c0", 80, if_report=False).read(),
    "nexmon/4358.pcap": lambda path: csiread.Nexmon(path, "4358", 80, if_report=False).read(),
    "nexmon/4366c0.pcap": lambda path: csiread.Nexmon(path, "4366c0", 80, if_report=False).read(),
    "picoscenes/ax210.csi": None,
    "feitcsi/HT20_2452.csi": None,
    "feitcsi/VHT80_5500.csi": None,
    "esp32/csi-tool-bare.csv": lambda path: csiread.ESP32(path, if_report=False).read(),
    "esp32/esp-csi.csv": None,
}


def count_frames(path: str) -> int:
    """Read a whole capture."""
    capture = open_csi(path)
    assert capture is not None
    return 1 + max(int(frames.index[-1]) for frames in capture.read(Counter()))


def best_seconds(read: Callable[[], object], repeats: int) -> float:
    """The quickest of several runs."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        read()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    data = Path(os.environ.get("RADIOPRINT_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
    if not (data / "formats" / "csi").is_dir():
        parser.error(f"no sample captures in {data}: set RADIOPRINT_TEST_DATA")
    print(f"{'frames a second':<26}{'radioprint':>12}{'csiread':>12}{'time ratio':>12}")
    with tempfile.TemporaryDirectory() as folder:
        for name, other in SAMPLES.items():
            sample, path = data / "formats" / "csi" / name, Path(folder, "enlarged")
            content, header = sample.read_bytes(), PCAP_HEADER if sample.suffix == ".pcap" else 0
            path.write_bytes(content[:header] + content[header:] * -(-options.frames // count_frames(str(sample))))
            frames, ours = count_frames(str(path)), best_seconds(partial(count_frames, str(path)), options.repeats)
            line = f"{name:<26}{frames / ours:>12,.0f}"
            if other is not None:
                theirs = best_seconds(partial(other, str(path)), options.repeats)
                line += f"{frames / theirs:>12,.0f}{ours / theirs:>12.2f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
