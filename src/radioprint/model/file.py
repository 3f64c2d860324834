"""The model file: a zip of a JSON manifest, safetensors arrays and, for a network, an ONNX graph. No pickle."""

import dataclasses
import functools
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from radioprint.capture.opening import explained
from radioprint.errors import RadioprintError
from radioprint.files import check_writable, write_whole
from radioprint.model.network import NetworkEncoder
from radioprint.model.pipeline import Pipeline
from radioprint.model.schema import HEADER, check_fields, check_header, check_pipeline
from radioprint.scoring.calibration import Calibration
from radioprint.scoring.classifiers import AutoencoderScorer, ReciprocalPointScorer, ReconstructionScorer, SoftmaxScorer
from radioprint.scoring.distances import NeighbourScorer, OneClassScorer, StandardisedScorer
from radioprint.scoring.fleet import FleetScorer
from radioprint.scoring.openmax import OpenMaxScorer
from radioprint.scoring.plda import PldaScorer
from radioprint.scoring.prototypes import PrototypeScorer
from radioprint.scoring.variation import Variation
from radioprint.signal.csi_features import CsiResidual
from radioprint.signal.csi_ripple import CsiRipple
from radioprint.signal.front_end import CsiFrontEnd, IqFrontEnd
from radioprint.signal.iq_features import IqFeatures
from radioprint.signal.moments import Moments
from radioprint.signal.ofdm_features import OfdmFeatures
from radioprint.signal.ofdm_grid import OfdmGrid
from radioprint.signal.traits import Traits

FORMAT_VERSION = 2
MAX_BYTES, MAX_MANIFEST_BYTES = 1 << 30, 1 << 26
_ADDED_IN_2: dict[str, Any] = {"revoked": [], "frequencies": {}, "radius": 0.0}
_MANIFEST, _ARRAYS = "manifest.json", "arrays.safetensors"

# The only classes that a file can name. Their kinds and field names are part of the format.
PARTS: dict[str, Any] = {
    part.kind: part
    for part in (
        *(IqFrontEnd, CsiFrontEnd, Traits, Calibration),
        *(NetworkEncoder, IqFeatures, Moments, OfdmFeatures, OfdmGrid, CsiRipple, CsiResidual, FleetScorer, Variation),
        *(PldaScorer, PrototypeScorer, OpenMaxScorer, StandardisedScorer, NeighbourScorer, OneClassScorer),
        *(SoftmaxScorer, ReconstructionScorer, ReciprocalPointScorer, AutoencoderScorer),
    )
}


def write_model(name: str, header: dict[str, Any], pipeline: Pipeline) -> None:
    arrays: dict[str, Any] = {}
    members: dict[str, bytes] = {}

    def pack(value: Any, key: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[key] = np.ascontiguousarray(value)
            return {"array": key}
        if isinstance(value, bytes):
            members[f"{key}.onnx"] = value
            return {"member": f"{key}.onnx"}
        if type(value) in PARTS.values():
            return {"kind": value.kind, **pack_fields(value, f"{key}.")}
        return value

    def pack_fields(part: Any, prefix: str) -> dict[str, Any]:
        return {field.name: pack(getattr(part, field.name), prefix + field.name) for field in dataclasses.fields(part)}

    manifest = {"format": "radioprint", "format_version": FORMAT_VERSION, **header, **pack_fields(pipeline, "")}
    members |= {_MANIFEST: json.dumps(manifest, indent=1).encode(), _ARRAYS: safetensors.numpy.save(arrays)}
    _check_sizes(name, {member: len(data) for member, data in members.items()})
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for member in sorted(members):
            archive.writestr(zipfile.ZipInfo(member), members[member])
    write_whole(Path(name), content.getvalue())


def is_model(name: str) -> bool:
    with explained(name):
        if not Path(name).is_file() or not zipfile.is_zipfile(name):
            return name.lower().endswith(".radioprint")
        with zipfile.ZipFile(name) as archive:
            return _MANIFEST in archive.namelist()


def format_version(name: str) -> int:
    """Of a model that has been loaded."""
    with explained(name), zipfile.ZipFile(name) as archive:
        return int(json.loads(archive.read(_MANIFEST))["format_version"])


def check_destination(name: str) -> None:
    """Refuse a path that cannot be written or that holds something other than a model."""
    path = Path(name)
    if path.is_dir() or (path.exists() and path.stat().st_size and not is_model(name)):
        raise RadioprintError(
            f"{name}: exists and is not a model, so it is left alone. Name a file like lab.radioprint."
        )
    check_writable(path)


def read_model(name: str) -> tuple[dict[str, Any], Pipeline]:
    """The model's other fields, and its pipeline."""
    foreign = RadioprintError(f"{name}: is not a radioprint model, or is cut off. Name a file that `train` wrote.")
    if Path(name).is_dir():
        raise RadioprintError(f"{name}: is a folder, not a model. Name the model first, and then the captures.")
    with explained(name), Path(name).open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise foreign
        with zipfile.ZipFile(file) as archive:
            _check_sizes(name, {info.filename: info.file_size for info in archive.infolist()})
            manifest = json.loads(_read(archive, _MANIFEST)) if _MANIFEST in archive.namelist() else {}
            if not isinstance(manifest, dict) or manifest.get("format") != "radioprint":
                raise foreign
            if manifest["format_version"] > FORMAT_VERSION:
                raise RadioprintError(
                    f"{name}: has format version {manifest['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade radioprint."
                )
            return _unpack(_ADDED_IN_2 | manifest if manifest["format_version"] == 1 else manifest, archive)


def _check_sizes(name: str, sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > MAX_BYTES or sizes.get(_MANIFEST, 0) > MAX_MANIFEST_BYTES:
        raise RadioprintError(
            f"{name}: is past the limits for a model: {MAX_BYTES >> 30} GiB unpacked, and "
            f"{MAX_MANIFEST_BYTES >> 20} MiB of names and records. Use fewer radios in one model."
        )


def _read(archive: zipfile.ZipFile, member: str) -> bytes:
    """No more than its stated size is unpacked, whatever the packed data holds."""
    info = archive.getinfo(member)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is packed by an unusual method")
    with archive.open(info) as file:
        return file.read(info.file_size + 1)


def _unpack(manifest: dict[str, Any], archive: zipfile.ZipFile) -> tuple[dict[str, Any], Pipeline]:
    arrays, read = safetensors.numpy.load(_read(archive, _ARRAYS)), functools.cache(functools.partial(_read, archive))

    def unpack(value: Any) -> Any:
        match value:
            case {"array": key}:
                return arrays[key]
            case {"member": member}:
                return read(member)
            case {"kind": kind, **fields}:
                return build(PARTS[kind], fields)
            case list():
                return tuple(value)
        return value

    def build(part: Any, packed: dict[Any, Any]) -> Any:
        fields = {key: unpack(value) for key, value in packed.items()}
        check_fields(part, fields)
        return part(**fields)

    header = {key: tuple(manifest[key]) if isinstance(manifest[key], list) else manifest[key] for key in HEADER}
    check_header(header)
    pipeline = build(Pipeline, {field.name: manifest[field.name] for field in dataclasses.fields(Pipeline)})
    check_pipeline(pipeline, len(header["devices"]), len(header["revoked"]))
    return header, pipeline
