"""Decisions as SigMF annotations, for viewers such as inspectrum and IQEngine."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from radioprint.capture.iq.sigmf_writing import CF32, Annotation, metadata, unused_pair
from radioprint.capture.opening import Hints, open_capture
from radioprint.capture.recording import BLOCK_SIZE, Recording
from radioprint.errors import RadioprintError
from radioprint.files import check_writable, write_whole
from radioprint.model.decision import Decision
from radioprint.model.model import Model
from radioprint.signal.front_end import IqFrontEnd, known_rate


def verdict_fields(decision: Decision) -> dict[str, Any]:
    """What a decision says, without where it is."""
    return {name: value for name, value in decision.to_json().items() if name not in ("file", "start", "count")}


class Annotator:
    """Writes a new SigMF pair for each recording that has decisions. No existing file is replaced."""

    def __init__(self, folder: Path, model: Model, **hints: Any) -> None:
        if not isinstance(model.pipeline.front_end, IqFrontEnd):
            raise RadioprintError("--annotate writes SigMF, which holds I/Q, but the model takes CSI. Use --json.")
        check_writable(folder, as_folder=True)
        self._folder, self._hints = folder, Hints(**hints)

    def passing(self, decisions: Iterable[Decision]) -> Iterator[Decision]:
        """The same decisions. Each file's are written once they have all passed."""
        for file, own in itertools.groupby(decisions, lambda decision: decision.file):
            annotations = []
            for decision in own:
                label = decision.device or decision.stranger
                annotations.append(Annotation(decision.start, decision.count, label, verdict_fields(decision)))
                yield decision
            recording = open_capture(str(file), self._hints)
            assert isinstance(recording, Recording)
            self._write(recording, annotations)

    def _write(self, recording: Recording, annotations: list[Annotation]) -> None:
        name = Path(recording.name)
        meta, data = unused_pair(self._folder, name.stem)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if recording.plain:
                data.symlink_to(recording.plain.path.resolve())
            else:
                with data.open("xb") as file:
                    file.writelines(block.tobytes() for block in recording.read(BLOCK_SIZE))
        except OSError as error:
            raise RadioprintError(
                f"{data}: cannot be written ({error.strerror}). Check the disk, or name another folder."
            ) from error
        value_type = recording.plain.value_type if recording.plain else CF32
        description = f"{recording.name}, with radioprint's decisions"
        write_whole(meta, metadata(value_type, known_rate(recording), recording.frequency, description, annotations))
