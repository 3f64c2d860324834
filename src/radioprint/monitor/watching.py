"""The monitor: `identify`'s pipeline on a source that does not end."""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path

from radioprint.capture.opening import Hints
from radioprint.errors import RadioprintError
from radioprint.model.decision import Decision
from radioprint.model.model import Model, check_options
from radioprint.model.parallel import map_ahead
from radioprint.model.pipeline import DEFAULT_FRAMES, Evidence
from radioprint.monitor.alarms import Alarms
from radioprint.monitor.clips import CsiClips, IqClips
from radioprint.monitor.csi_feed import CsiFeed
from radioprint.monitor.events import Alarm, Event, Heard, Status
from radioprint.monitor.iq_feed import IqFeed
from radioprint.monitor.keeping import Keeper
from radioprint.monitor.mqtt import Publisher
from radioprint.monitor.receiver import Receiver
from radioprint.monitor.reloading import CurrentModel
from radioprint.monitor.sources import SourceLike, open_csi_source, open_iq_source, scheme_of
from radioprint.scoring.fusion import Fused
from radioprint.scoring.strangers import Strangers
from radioprint.signal.front_end import IqFrontEnd
from radioprint.signal.windows import Windows

log = logging.getLogger(__name__)

_LONG_PIECE, _CLEAR = 1 << 15, 0.005  # samples, and a p-value
_PATIENCE = 60.0  # seconds


class Watch(Iterator[Event]):
    """The events of a source. It connects when the first is asked for."""

    def __init__(self, events: Generator[Event, None, None], receiver: Receiver) -> None:
        self._events, self._receiver = events, receiver
        self.status: Status = receiver.status

    def __next__(self) -> Event:
        return next(self._events)

    def stop(self) -> None:
        """Let the iteration end, after the pending decisions. Any thread or signal handler may call this."""
        self._receiver.stop()

    def close(self) -> None:
        """Disconnect now."""
        self._events.close()


def watch(
    model: Model,
    source: SourceLike,
    *,
    fuse: int | None = None,
    false_reject: float | None = None,
    format: str | None = None,
    sample_rate: float | None = None,
    frequency: float | None = None,
    gain: float | None = None,
    pause: float = 0.13,
    silence: float = 5.0,
    keep: str | os.PathLike[str] | None = None,
    keep_limit: float = 1000,
    mqtt: str | None = None,
) -> Watch:
    """Yield a `Heard` for each decision on a live source, and an `Alarm` for a stranger, a spoof or silence.

    Args:
        source: "-" for standard input, a binary stream, "zmq://HOST:PORT", "rtltcp://HOST:PORT", or a capture that
            is still being written. Only the first two end by themselves.
        fuse, false_reject: As for `Model.identify`.
        format, sample_rate: What raw I/Q is.
        frequency: The receiver's centre frequency in Hz. rtl_tcp is tuned to it, by default to the model's.
        gain: rtl_tcp's gain in dB; by default automatic.
        pause: Seconds without a frame after which a CSI sender's frames so far are decided.
        silence: Seconds without input after which there is an alarm.
        keep: A folder for the signal behind each alarm.
        keep_limit: The megabytes that this folder may hold.
        mqtt: A broker to publish to, as "mqtt://USER@HOST:PORT/TOPIC". The password is read from the environment
            variable RADIOPRINT_MQTT_PASSWORD.
    """
    check_options(fuse=fuse, false_reject=false_reject)
    hints, front_end = Hints(format=format, sample_rate=sample_rate), model.pipeline.front_end
    amounts = {"--pause": pause, "--silence": silence, "--keep-limit": keep_limit}
    for option, value in (amounts if frequency is None else amounts | {"--frequency": frequency}).items():
        if not (isinstance(value, Real) and value > 0):
            raise RadioprintError(f"{option} cannot be {value!r}. Give a positive number.")
    if gain is not None and scheme_of(source) != "rtltcp":
        raise RadioprintError("--gain is for rtltcp:// only. Set the gain in the program that runs the receiver.")
    feed: IqFeed | CsiFeed
    clips: IqClips | CsiClips
    if isinstance(front_end, IqFrontEnd):
        opened, tuning = open_iq_source(source, front_end, hints, frequency, gain)
        receiver = Receiver(opened, tuning.sample_bytes, silence, Status("samples"))
        clips = IqClips(tuning, front_end.window)
        feed = IqFeed(receiver, front_end, tuning, None if keep is None else clips.hear)
    elif format or sample_rate or frequency:
        raise RadioprintError("--format, --rate and --frequency are for I/Q, but the model takes CSI. Leave them out.")
    else:
        receiver = Receiver(open_csi_source(source), 1, silence, Status("frames"))
        clips, feed = CsiClips(front_end.subcarriers), CsiFeed(receiver, front_end, pause)
    keeper = None if keep is None else Keeper(clips, Path(keep), 1e6 * keep_limit)
    run = _Run(CurrentModel(model), receiver, feed, keeper, fuse, false_reject, Alarms(false_reject=false_reject))
    return Watch(run.events(None if mqtt is None else Publisher(mqtt)), receiver)


@dataclass
class _Run:
    models: CurrentModel
    receiver: Receiver
    feed: IqFeed | CsiFeed
    keeper: Keeper | None
    fuse: int | None
    false_reject: float | None
    alarms: Alarms
    strangers: Strangers = field(default_factory=Strangers)
    counted: deque[tuple[int, int]] = field(default_factory=lambda: deque(maxlen=32))
    doubt_at: float = field(default_factory=lambda: time.monotonic() + _PATIENCE)
    """When to say that there has been no decision; never, once there is one."""

    def events(self, publisher: Publisher | None) -> Generator[Event, None, None]:
        with ExitStack() as stack:
            if publisher:
                publisher.start()
                stack.callback(publisher.close)
            self.receiver.start()
            stack.callback(self.receiver.stop, 0)
            for event in stack.enter_context(closing(self._follow())):
                if publisher:
                    publisher.publish(event)
                yield event
        status = self.receiver.status
        if self.doubt_at < math.inf and not self.receiver.error:
            self._doubt()
        if status.dropped:
            name = self.receiver.source.name
            log.warning("%s: dropped %d samples in %d blocks", name, status.dropped, status.dropped_blocks)
        if self.receiver.error:
            raise self.receiver.error

    def _follow(self) -> Generator[Event, None, None]:
        model, name, silent = self.models.get(), self.receiver.source.name, False
        fuser = model.pipeline.fuser(self.feed.capture, self.fuse)
        work = ((self.models.get(), batch) for batch in self.feed.batches())
        for latest, batch, evidence in map_ahead(_encode, work, self.feed.idle):
            if latest is not model:  # its evidence cannot be added to the old model's
                yield from self._decide(model, fuser.finish())
                model, fuser = latest, latest.pipeline.fuser(self.feed.capture, self.fuse)
            if self.keeper:
                self.keeper.clips.note(batch)
            yield from self._decide(model, fuser.add(*evidence))
            if self.keeper:
                self.keeper.clips.settle(batch)
            if time.monotonic() > self.doubt_at:
                self._doubt()
            if silent != self.receiver.status.silent:
                if silent := not silent:
                    yield Alarm(time=time.time(), kind="silent", subject=name, message=f"{name}: input has stopped")
                else:
                    log.info("%s: input is coming again", name)
        yield from self._decide(model, fuser.finish())

    def _doubt(self) -> None:
        self.doubt_at, source = math.inf, self.receiver.source.name
        if self.receiver.status.received:
            advice = " If a radio has sent, check --format, --rate and the tuning." * isinstance(self.feed, IqFeed)
            log.warning("%s: no signal that the model can use so far.%s", source, advice)

    def _decide(self, model: Model, fused: Fused | None) -> Iterator[Event]:
        if fused is None:
            return
        self.doubt_at, judged = math.inf, model.pipeline.judge(fused, self.false_reject)
        decisions = model.decisions(self.receiver.source.name, judged, self.strangers)
        for decision, group, last in zip(decisions, fused.group.tolist(), fused.last.tolist(), strict=True):
            yield Heard(time.time(), decision)
            owners = model.addresses.get(decision.claimed or "", ())
            alarm = self.alarms.add(decision, owners, self._share(model, decision, group), time.monotonic())
            if self.keeper:
                alarm = self.keeper.add(decision, group, last, alarm)
            if alarm:
                yield alarm

    def _share(self, model: Model, decision: Decision, group: int) -> float:
        """How much of a usual decision this is. Cutting the same signal finer gives no more evidence.

        But a sender that never pauses, and is clearly no known radio, need not be heard for seconds on end.
        """
        front_end = model.pipeline.front_end
        if not isinstance(front_end, IqFrontEnd):
            return min(1.0, decision.count / DEFAULT_FRAMES)
        if self.fuse:
            if (second := (group, math.floor(decision.start / front_end.sample_rate))) in self.counted:
                return min(1.0, decision.count / _LONG_PIECE) * (decision.p_value < _CLEAR)
            self.counted.append(second)
        return 1.0


def _encode(work: tuple[Model, Windows]) -> tuple[Model, Windows, Evidence]:
    model, batch = work
    return model, batch, model.pipeline.encode(batch)
