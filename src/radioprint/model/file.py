"""The model file: a zip of a JSON manifest, safetensors arrays and, for a network, an ONNX graph. No pickle."""

import dataclasses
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
HEADER = ("method", "devices", "revoked", "addresses", "frequencies", "training")
MAX_BYTES = 1 << 30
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
    """Refuse, before a long training, a path that cannot be written or that holds something other than a model."""
    path = Path(name)
    if path.is_dir() or (path.exists() and path.stat().st_size and not is_model(name)):
        raise RadioprintError(
            f"{name}: exists and is not a model, so it is left alone. Name a file like lab.radioprint."
        )
    check_writable(path)


def read_model(name: str) -> tuple[dict[str, Any], Pipeline]:
    """The model's other fields, and its pipeline."""
    foreign = RadioprintError(f"{name}: is not a radioprint model, or is cut off. Name a file that `train` wrote.")
    with explained(name), Path(name).open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise foreign
        with zipfile.ZipFile(file) as archive:
            if sum(info.file_size for info in archive.infolist()) > MAX_BYTES:
                raise RadioprintError(f"{name}: unpacks to over {MAX_BYTES >> 30} GiB, which no model does.")
            manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else {}
            if manifest.get("format") != "radioprint":
                raise foreign
            if manifest["format_version"] > FORMAT_VERSION:
                raise RadioprintError(
                    f"{name}: has format version {manifest['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade radioprint."
                )
            return _unpack(_ADDED_IN_2 | manifest if manifest["format_version"] == 1 else manifest, archive)


def _unpack(manifest: dict[str, Any], archive: zipfile.ZipFile) -> tuple[dict[str, Any], Pipeline]:
    arrays = safetensors.numpy.load(archive.read(_ARRAYS))
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("its arrays hold values that are not numbers")

    def unpack(value: Any) -> Any:
        match value:
            case {"array": key}:
                return arrays[key]
            case {"member": member}:
                return archive.read(member)
            case {"kind": kind, **fields}:
                return PARTS[kind](**{str(key): unpack(item) for key, item in fields.items()})
            case list():
                return tuple(value)
        return value

    pipeline = Pipeline(**{field.name: unpack(manifest[field.name]) for field in dataclasses.fields(Pipeline)})
    header = {key: unpack(manifest[key]) for key in ("method", "devices", "revoked")}
    pipeline.check(len(header["devices"]))
    return header | {key: dict(manifest[key]) for key in ("addresses", "frequencies", "training")}, pipeline
