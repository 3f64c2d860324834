"""What SigMF metadata says of the samples. People edit it by hand, so a field that cannot be used is named."""

import json
import logging
import re
import reprlib
from bisect import bisect_right
from contextlib import suppress
from typing import IO, Any

import numpy as np

from radioprint.capture.limits import check_count
from radioprint.capture.recording import Label
from radioprint.errors import RadioprintError

log = logging.getLogger(__name__)

MOST_BYTES = 256 << 20
MOST_VALUES = 1 << 24
MOST_ANNOTATIONS = 1_000_000
_SPLIT = "Split the recording."

Fields = dict[str, Any]


class Metadata:
    def __init__(self, name: str, file: IO[bytes], size: int) -> None:
        self._name = name
        content = self._parse(file, size)
        self.oracle = isinstance(content, dict) and "_metadata" in content
        content = content["_metadata"] if self.oracle else content
        if not isinstance(content, dict) or not isinstance(content.get("global"), dict):
            raise RadioprintError(f"{name}: its metadata has no 'global' object, so it is not SigMF. Save it again.")
        self.header: Fields = content["global"]
        self.captures = self._objects(content, "captures") or [{}]
        self.annotations = self._objects(content, "annotations")

    def _parse(self, file: IO[bytes], size: int) -> Any:
        check_count(self._name, size, MOST_BYTES, "bytes of metadata", _SPLIT)
        text = file.read(size)
        check_count(self._name, text.count(b'"core:sample_start"') - 1, MOST_ANNOTATIONS, "annotations", _SPLIT)
        check_count(self._name, sum(map(text.count, b",[{")), MOST_VALUES, "values in its metadata", _SPLIT)
        try:
            return json.loads(text)
        except UnicodeDecodeError as error:
            raise RadioprintError(f"{self._name}: its metadata is not UTF-8 ({error}). Save it as UTF-8.") from error
        except (ValueError, RecursionError) as error:
            raise RadioprintError(f"{self._name}: its metadata is not JSON ({error}). Correct it there.") from error

    def _wrong(self, key: str, value: object, wanted: str) -> RadioprintError:
        state = "is missing" if value is None else f"cannot be {reprlib.repr(value)}"
        return RadioprintError(f"{self._name}: {key} {state}. Give {wanted} in the metadata.")

    def _objects(self, fields: Fields, key: str) -> list[Fields]:
        found = fields.get(key) or []
        found = [found] if isinstance(found, dict) else found  # MATLAB and PowerShell write a list of one so
        if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
            raise self._wrong(key, found, "a list of objects")
        return found

    def number(self, fields: Fields, key: str) -> float | None:
        if (value := fields.get(key)) is None:
            return None
        with suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, bool):
                return float(value)
        raise self._wrong(key, value, "a plain number, such as 2400000,")

    def count(self, fields: Fields, key: str, default: int | None = None) -> int:
        value, number = fields.get(key), self.number(fields, key)
        if number is None and default is not None:
            return default
        if number is None or not (0 <= number <= 1 << 64 and number.is_integer()):
            raise self._wrong(key, value, "a whole number from 0")
        return value if isinstance(value, int) else int(number)  # an offset can be past a float's precision

    @property
    def dataset(self) -> str | None:
        """The name of a data file that is not a ``.sigmf-data``."""
        value = self.header.get("core:dataset") or ""
        if not isinstance(value, str):
            raise self._wrong("core:dataset", value, "a file's name")
        return re.split(r"[/\\]", value)[-1] or None

    def value_type(self) -> np.dtype[Any]:
        datatype = self.header.get("core:datatype")
        pattern = r"([cr])([fiu])((?<!f)8|16|32|64)(?:_([lb])e)?"
        match = re.fullmatch(pattern, datatype.strip().lower()) if isinstance(datatype, str) else None
        if match is None:
            raise RadioprintError(
                f"{self._name}: core:datatype {reprlib.repr(datatype)} is not a SigMF type. Set it, e.g. to ci16_le."
            )
        if match[1] == "r":
            raise RadioprintError(f"{self._name}: holds real values ({datatype}), not I/Q. Record complex samples.")
        return np.dtype(f"{'>' if match[4] == 'b' else '<'}{match[2]}{int(match[3]) // 8}")

    def frequency(self) -> float | None:
        """Of a recording that is one stream: one channel, at one frequency, with no header part-way."""
        if (channels := self.count(self.header, "core:num_channels", 1)) != 1:
            raise RadioprintError(f"{self._name}: has {channels} channels. Save each as its own recording.")
        found = {self.number(c, "core:frequency" if "core:frequency" in c else "frequency") for c in self.captures}
        found.discard(None)
        if len(found) > 1 or any(self.count(capture, "core:header_bytes", 0) for capture in self.captures[1:]):
            raise RadioprintError(
                f"{self._name}: is retuned or has a header part-way. Save each capture as its own recording."
            )
        return found.pop() if found else None

    def warn_of_extensions(self) -> None:
        extensions = self.header.get("core:extensions")
        for extension in extensions if isinstance(extensions, list) else ():  # before 1.0 it was an object
            if isinstance(extension, dict) and extension.get("optional") is False:
                log.warning(
                    "%s: is read without the extension %r, which it requires.", self._name, extension.get("name")
                )
                return

    def labels(self, length: int) -> tuple[Label, ...]:
        """For data of this many samples. An annotation with no count lasts to the end of its capture."""
        first = self.count(self.header, "core:offset", 0)
        starts = sorted(self.count(capture, "core:sample_start", 0) - first for capture in self.captures)
        ends, labels = [*starts, length], []
        described = starts[-1]
        for annotation in self.annotations:
            start = self.count(annotation, "core:sample_start") - first
            end = start + self.count(annotation, "core:sample_count", max(0, ends[bisect_right(starts, start)] - start))
            described, label = max(described, end), annotation.get("core:label")
            if isinstance(label, bool | list | dict):
                raise self._wrong("core:label", label, "the device's name")
            if label is not None and (device := str(label).replace("\N{NO-BREAK SPACE}", " ").strip()):
                if start < 0 and end <= 0:
                    raise self._wrong("core:sample_start", start + first, f"an index from core:offset, {first},")
                labels.append(Label(max(0, start), end, device))
        if described > length:
            raise RadioprintError(
                f"{self._name}: is cut off, or its core:datatype is wrong: its metadata describes {described} samples "
                f"and the data has {length}. Copy it again, or correct the type."
            )
        return tuple(sorted(labels))
