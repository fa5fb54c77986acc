"""Stages in a model file, and the files that ship with the package."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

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
    "accurate": ("align", "glomface", "forest", "accurate"),
}


def read_stages(path: Path, backend: Backend) -> tuple[list[Stage], dict[str, Any]]:
    with blaming(path), backend.active():
        header, arrays = read_model_file(path)
        scheme, stages = Scheme.from_json(header["scheme"]), []
        for entry in header["stages"]:
            kind, prefix = STAGES[entry["kind"]], f"{entry['kind']}/"
            own = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
            stages.append(kind(kind.settings_type(**entry["settings"]), own, scheme, backend))
    return stages, header


def write_stages(
    path: Path, stages: Sequence[Stage], detection_box: Sequence[float], training: Mapping[str, Any]
) -> None:
    header = {
        "written_by": __version__,
        "scheme": stages[0].scheme.to_json(),
        "stages": [{"kind": stage.kind, "settings": asdict(stage.settings)} for stage in stages],
        "detection_box": list(detection_box),
        "training": training,
    }
    write_model_file(
        path,
        header,
        {f"{stage.kind}/{name}": array for stage in stages for name, array in stage.arrays.items()},
    )


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        reason = error if isinstance(error, ModelFileError) else f"it is damaged ({type(error).__name__}: {error})"
        raise ModelFileError(f"cannot load {path}: {reason}") from error
