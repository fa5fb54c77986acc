"""Stages in a model file, and the files that ship with the package."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuforest import __version__
from gpuforest.backend import Backend
from gpuforest.core.errors import ModelFileError
from gpuforest.core.schemes import Scheme
from gpuforest.io.model_files import read_model_file, write_model_file
from gpuforest.stages import STAGES, Stage

PRETRAINED = Path(__file__).parents[1] / "pretrained"
# A bundled model is a list of files, so that a shared stage is stored once.
BUNDLED = {
    "points": ("align",),
    "fast": ("align", "forest", "fast"),
    "accurate": ("accurate",),
    "open": ("open",),
}
# The one model that owes nothing to research-only data, and so has a detector of its own.
OPEN, OPEN_DETECTOR = "open", "open_detector"
DETECTOR_PREFIX = "detector/"


class Contents(NamedTuple):
    """header: in the present format. detector: the arrays of the model's own, or none."""

    stages: list[Stage]
    header: dict[str, Any]
    detector: dict[str, np.ndarray]


def read_stages(path: Path, backend: Backend) -> Contents:
    with blaming(path):
        header, arrays = read_model_file(path)
        header = from_format_1(header) if header["version"] == 1 else header
        scheme = Scheme.from_json(header["scheme"])
        stages = [_stage(entry, arrays, scheme, backend) for entry in header["stages"]]
        return Contents(stages, header, _under(DETECTOR_PREFIX, arrays))


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _stage(entry: Mapping[str, Any], arrays: Mapping[str, np.ndarray], scheme: Scheme, backend: Backend) -> Stage:
    kind, settings = entry["kind"], entry["inference"]
    if kind not in STAGES:
        raise ModelFileError(f"it has a stage {kind!r}, and may need a later release")
    if unknown := sorted(set(settings) - _inference_names(kind)):
        raise ModelFileError(f"it has a setting {kind}.{unknown[0]}, and may need a later release")
    return STAGES[kind](STAGES[kind].inference_type(**settings), _under(f"{kind}/", arrays), scheme, backend)


def _inference_names(kind: str) -> set[str]:
    return {setting.name for setting in fields(STAGES[kind].inference_type)}


def from_format_1(header: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 kept each stage's settings of training among those of inference. Its arrays are the same."""
    every = {entry["kind"]: entry["settings"] for entry in header["stages"]}
    stages = [
        {"kind": kind, "inference": {name: settings[name] for name in settings.keys() & _inference_names(kind)}}
        for kind, settings in every.items()
    ]
    return {**header, "version": 2, "stages": stages, "training": {"settings": every, **header["training"]}}


def write_stages(
    path: Path,
    stages: Sequence[Stage],
    detection_box: Sequence[float],
    training: Mapping[str, Any],
    detector: Mapping[str, np.ndarray] | None = None,
) -> None:
    header = {
        "written_by": __version__,
        "scheme": stages[0].scheme.to_json(),
        "stages": [{"kind": stage.kind, "inference": asdict(stage.settings)} for stage in stages],
        "detection_box": list(detection_box),
        "training": training,
    }
    arrays = {f"{stage.kind}/{name}": array for stage in stages for name, array in stage.arrays.items()}
    write_model_file(path, header, arrays | {DETECTOR_PREFIX + name: own for name, own in (detector or {}).items()})


@contextmanager
def blaming(path: Path) -> Generator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        reason = error if isinstance(error, ModelFileError) else f"it is damaged ({type(error).__name__}: {error})"
        raise ModelFileError(f"cannot load {path}: {reason}") from error
