"""Watching a live source: decisions as they are made, and alarms."""

from radioprint.monitor.events import Alarm, Event, Heard, Status
from radioprint.monitor.watching import Watch, watch

__all__ = ["Alarm", "Event", "Heard", "Status", "Watch", "watch"]
