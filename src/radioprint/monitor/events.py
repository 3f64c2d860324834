"""What the monitor yields, and its counters."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

from radioprint.model.decision import Decision


@dataclass(frozen=True)
class Heard:
    """A decision. Its fields, such as `device`, can be read from the event itself."""

    event: ClassVar[str] = "decision"
    time: float
    """When it was made, in seconds since 1970."""
    decision: Decision

    def __getattr__(self, name: str) -> Any:
        if name not in Decision._fields:
            raise AttributeError(name)
        return getattr(self.decision, name)

    def to_json(self) -> dict[str, Any]:
        """The object that ``monitor --json`` prints."""
        return {"event": self.event, "time": self.time, **self.decision.to_json()}


@dataclass(frozen=True, kw_only=True)
class Alarm:
    """Enough evidence of a stranger or a spoof, or input that has stopped."""

    event: ClassVar[str] = "alarm"
    time: float
    kind: Literal["stranger", "spoof", "silent"]
    subject: str
    """Whom it concerns: the stranger's tag, the address that is misused, or the source."""
    message: str
    stranger: str | None = None
    """The tag of the radio that was heard, if it is unknown."""
    device: str | None = None
    """Its name, if a known radio uses another's address."""
    claimed: str | None = None
    owners: tuple[str, ...] | None = None
    """The devices that may send under that address."""
    decisions: int | None = None
    """How many decisions spoke for it."""
    evidence: str | None = None
    """The file in which its signal is kept."""

    def to_json(self) -> dict[str, Any]:
        """The object that ``monitor --json`` prints."""
        return {"event": self.event} | {name: value for name, value in asdict(self).items() if value is not None}


Event = Heard | Alarm


@dataclass
class Status:
    """How the input is doing. The counts run from the start."""

    unit: Literal["samples", "frames"]
    received: int = 0
    dropped: int = 0
    """Samples that came too fast for the model, or that the sender says it left out."""
    dropped_blocks: int = 0
    connected: bool = False
    silent: bool = False
