"""Fuzz one parser with Atheris (`pip install atheris`; Linux or macOS), guided by the coverage of radioprint's code.

    python benchmarks/fuzz.py TARGET [--seconds N] [--folder DIR]
    python benchmarks/fuzz.py TARGET --replay FILE

The targets are those of tests/parsers.py. Seconds are CPU time. A run fails on anything but frames, samples or a
RadioprintError; and on an input that takes ten seconds or 512 MiB. The input is then in DIR/TARGET/input.
"""

import argparse
import faulthandler
import logging
import os
import resource
import signal
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

TESTS = Path(__file__).resolve().parents[1] / "tests"
HANG_SECONDS = 10
MOST_GROWTH = 512 << 20
ADDRESS_SPACE = 6 << 30  # keeps a runaway from taking the machine with it


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    sys.path[:0] = [str(TESTS), str(TESTS / "csi")]
    with atheris.instrument_imports(include=["radioprint"]):
        from parsers import PARSERS

        from radioprint import RadioprintError

    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("target", choices=PARSERS)
    options.add_argument("--seconds", type=float, default=600)
    options.add_argument("--folder", type=Path, default=Path("build/fuzz"))
    options.add_argument("--replay", type=Path)
    arguments = options.parse_args()
    parser, folder = PARSERS[arguments.target], arguments.folder.resolve() / arguments.target
    corpus, scratch = folder / "corpus", folder / "scratch"
    corpus.mkdir(parents=True, exist_ok=True)
    scratch.mkdir(exist_ok=True)
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's would reach the user's terminal
    if arguments.replay:
        print("read", parser.run(arguments.replay.read_bytes(), scratch))
        return
    for number, seed in enumerate(parser.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
        assert parser.run(seed, scratch) > 0

    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    faulthandler.register(signal.SIGPROF, chain=True)  # shows where it hangs, even in compiled code, and ends it
    end, runs = time.process_time() + arguments.seconds, 0
    latest = os.open(folder / "input", os.O_WRONLY | os.O_CREAT)

    def run(content: bytes) -> None:
        nonlocal runs
        os.ftruncate(latest, os.pwrite(latest, content, 0))
        most = peak_memory() + MOST_GROWTH  # for each input, since Atheris itself leaks some kilobytes a run
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        with suppress(RadioprintError):
            parser.run(content, scratch)
        signal.setitimer(signal.ITIMER_PROF, 0)
        assert peak_memory() < most, "it took too much memory"
        runs += 1
        if time.process_time() > end:
            print(f"Done: {runs} runs in {arguments.seconds:g} CPU seconds", flush=True)
            (folder / "input").unlink()
            os._exit(0)  # libFuzzer itself can stop only by the clock

    # Its own limits go by the clock, which says nothing on a busy machine.
    flags = ["-timeout=1000000", "-report_slow_units=1000000", "-rss_limit_mb=0", "-max_len=20000"]
    atheris.Setup([sys.argv[0], *flags, f"-artifact_prefix={folder}/", str(corpus)], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
