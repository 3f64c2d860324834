"""Saves the signal behind each alarm, up to a limit on the folder's size. Nothing is ever deleted."""

import logging
import time
from collections import OrderedDict, deque
from dataclasses import dataclass, field, replace
from pathlib import Path

from radioprint.errors import RadioprintError
from radioprint.files import check_writable, write_whole
from radioprint.model.decision import Decision
from radioprint.monitor.alarms import Suspect
from radioprint.monitor.clips import Clip, CsiClips, IqClips
from radioprint.monitor.events import Alarm

log = logging.getLogger(__name__)

_FILE_BYTES = 8 << 20
_MEMORY_BYTES = 64 << 20
_CLIP_OVERHEAD = 2048


@dataclass
class _Dossier:
    clips: deque[Clip] = field(default_factory=deque)
    size: int = 0
    amount: int = 0
    path: Path | None = None
    """Set from the alarm until the file holds enough."""
    description: str = ""
    device: str | None = None
    """The known radio that the alarm names. Several may misuse one address, and a file holds only one."""


class Keeper:
    """Holds each suspect's latest clips. An alarm's file grows with later ones until it holds enough to enrol."""

    def __init__(self, clips: IqClips | CsiClips, folder: Path, limit: float) -> None:
        check_writable(folder, as_folder=True)
        self.clips, self._folder, self._limit = clips, folder, limit
        self._dossiers: OrderedDict[Suspect, _Dossier] = OrderedDict()
        self._size, self._full = 0, False

    def add(self, decision: Decision, group: int, last: int, alarm: Alarm | None) -> Alarm | None:
        """Take a decision and the alarm that it raised, if any. Returns that alarm with its file."""
        suspect = Suspect.of(decision)
        if suspect is None or (clip := self.clips.clip(decision, group, last)) is None:
            return alarm
        dossier = self._dossiers.setdefault(suspect, _Dossier())
        self._dossiers.move_to_end(suspect)
        dossier.clips.append(clip)
        self._count(dossier, clip, 1)
        if alarm:
            stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(alarm.time))
            dossier.path = self.clips.name(self._folder, f"{stamp}_{alarm.kind}_{alarm.subject.replace(':', '-')}")
            dossier.description, dossier.device = alarm.message, alarm.device
        path = dossier.path
        if path and not self._save(dossier, path):
            path = dossier.path = None
        if self._suffices(dossier.amount, dossier.size):
            dossier.path = None
        while self._suffices(dossier.amount - (oldest := dossier.clips[0]).amount, dossier.size - _size(oldest)):
            self._count(dossier, dossier.clips.popleft(), -1)
        while self._size > _MEMORY_BYTES:
            self._size -= self._dossiers.popitem(last=False)[1].size
        return replace(alarm, evidence=str(path)) if alarm and path else alarm

    def _suffices(self, amount: int, size: int) -> bool:
        return amount >= self.clips.enough or size >= _FILE_BYTES

    def _count(self, dossier: _Dossier, clip: Clip, sign: int) -> None:
        dossier.amount += sign * clip.amount
        dossier.size += sign * _size(clip)
        self._size += sign * _size(clip)

    def _save(self, dossier: _Dossier, path: Path) -> bool:
        clips = [clip for clip in dossier.clips if clip.decision.device == dossier.device]
        files = self.clips.files(path, clips, dossier.description)
        size = sum(map(len, files.values()))
        try:
            used = sum(file.stat().st_size for file in self._folder.glob("*") if file.is_file() and file not in files)
            was_full, self._full = self._full, used + size > self._limit
            if self._full:
                if not was_full:
                    log.warning("%s: is full, so no signal is kept. Clear it, or raise --keep-limit.", self._folder)
                return False
            for name, content in files.items():
                write_whole(name, content)
        except (OSError, RadioprintError) as error:  # the alarm matters more than its file
            log.warning("%s", error)
            return False
        return True


def _size(clip: Clip) -> int:
    return clip.values.nbytes + _CLIP_OVERHEAD
