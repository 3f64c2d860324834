"""The command that watches the air."""

import os
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import radioprint as rp
from radioprint.cli import options as opt
from radioprint.cli.output import print_json

if TYPE_CHECKING:
    from radioprint.monitor import Event


def monitor(
    model_file: opt.ModelFile,
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="- for a pipe, zmq://HOST:PORT, rtltcp://HOST:PORT, or a file that grows."),
    ],
    fuse: opt.Fuse = None,
    false_reject: opt.FalseReject = None,
    json: opt.Json = False,
    format: opt.Format = None,
    rate: opt.Rate = None,
    frequency: Annotated[
        str | None, Option(metavar="HZ", help="The receiver's centre frequency, e.g. 433.92M. Default: the model's.")
    ] = None,
    gain: Annotated[float | None, Option(metavar="DB", help="For rtl_tcp. Default: automatic.")] = None,
    pause: Annotated[
        float | None, Option(metavar="SECONDS", help="Decide a CSI sender that stops for this long. Default: 0.13.")
    ] = None,
    silence: Annotated[
        float | None, Option(metavar="SECONDS", help="Raise an alarm when input stops for this long. Default: 5.")
    ] = None,
    keep: Annotated[Path | None, Option(metavar="DIR", help="Save the signal behind each alarm here.")] = None,
    keep_limit: Annotated[float | None, Option(metavar="MB", help="What DIR may hold. Default: 1000.")] = None,
    mqtt: Annotated[
        str | None,
        Option(metavar="URL", help="Publish to mqtt://USER@HOST:PORT/TOPIC. Password: $RADIOPRINT_MQTT_PASSWORD."),
    ] = None,
) -> None:
    """Watch a live source, and raise an alarm for a stranger or a spoof."""
    from contextlib import closing

    from radioprint.capture.iq.names import parse_hertz
    from radioprint.cli import live
    from radioprint.monitor import watch

    given = {"pause": pause, "silence": silence, "keep_limit": keep_limit}
    model = rp.load(model_file)
    events = watch(
        model,
        source,
        fuse=fuse,
        false_reject=false_reject,
        format=format,
        sample_rate=None if rate is None else parse_hertz(rate),
        frequency=None if frequency is None else parse_hertz(frequency),
        gain=gain,
        keep=keep,
        mqtt=mqtt,
        **{name: value for name, value in given.items() if value is not None},
    )

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait
        events.stop()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    with closing(events):
        try:
            if json:
                _print_lines(events)
            elif sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
                live.show_table(events, model.devices, source)
            else:
                live.print_rows(events)
        except BrokenPipeError:  # the reader has what it wanted
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print_lines(events: Iterable["Event"]) -> None:
    for event in events:
        print_json(event.to_json())
        sys.stdout.flush()
