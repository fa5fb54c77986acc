"""Show versions, the device and the models' terms, and check that kernels and decoders work."""

import argparse
import platform
from pathlib import Path

from gpuforest import __version__
from gpuforest.cli import SOME_FAILED, add_device_argument
from gpuforest.core.errors import DeviceError, GpuforestError

# The wheels on one line install the same module, and overwrite each other's files.
LIBRARIES = (
    ("numpy",),
    ("numba",),
    ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino", "onnxruntime-qnn"),
    ("opencv-python-headless", "opencv-python", "opencv-contrib-python-headless", "opencv-contrib-python"),
    ("pillow", "pillow-simd"),
    ("pillow-heif",),
    ("av",),
    ("hydra-core",),
)
OPTIONAL_LIBRARIES = (("cupy-cuda13x", "cupy-cuda12x", "cupy-cuda11x", "cupy"), ("torch",))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="show the terms of this model or file, not those of the bundled ones")
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    _show("gpuforest", __version__)
    _show("python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for wheels in LIBRARIES + OPTIONAL_LIBRARIES:  # Before any is imported, as a clash can break the import.
        _show_library(wheels)

    from gpuforest.backend import get_backend
    from gpuforest.backend.cpu.sessions import import_runtime
    from gpuforest.backend.cuda.self_check import self_check

    try:
        backend = get_backend("cuda" if arguments.device == "auto" else arguments.device)
    except DeviceError as reason:
        if arguments.device != "auto":
            raise
        _show("cuda", f"not in use: {reason}")
        backend = get_backend("cpu")
    _show("device", f"{backend.name} ({backend.describe()})")

    try:
        self_check(backend)
        import_runtime()
        _check_decoders()
    except Exception as error:  # A library that has changed under us can raise anything.
        _show("self-check", f"failed: {error if isinstance(error, GpuforestError) else repr(error)}")
        return SOME_FAILED
    _show_terms(arguments.model)
    _show("self-check", "passed")
    return 0


def _show_terms(model: str | None) -> None:
    from gpuforest.model import load
    from gpuforest.stages.files import BUNDLED

    names: dict[str, list[str]] = {}
    for name in [model] if model else BUNDLED:
        names.setdefault(load(name, "cpu").terms, []).append(name)
    for terms, alike in names.items():
        _show("terms", f"{', '.join(alike)}: {terms}")


def _show_library(wheels: tuple[str, ...]) -> None:
    from importlib.metadata import distributions

    installed = {name: found.version for name in wheels if (found := next(iter(distributions(name=name)), None))}
    for name, version in installed.items():
        _show(name, version)
    if len(installed) > 1:
        advice = f"run `pip uninstall {' '.join(installed)}`, then install just one"
        _show("clash", f"{' and '.join(installed)} overwrite each other's files; {advice}")
    elif not installed and wheels in LIBRARIES:
        _show(wheels[0], "not installed")


def _check_decoders() -> None:
    """Write a photo and a video of one colour, and read them as `predict` does."""
    from contextlib import closing
    from tempfile import TemporaryDirectory

    import numpy as np

    from gpuforest.io.images import read_image, write_image
    from gpuforest.io.video import VideoWriter, read_frames

    picture = np.full((32, 48, 3), (220, 60, 30), np.uint8)
    with TemporaryDirectory() as folder:
        photo, video = Path(folder, "check.jpg"), Path(folder, "check.mp4")
        write_image(photo, picture)
        with closing(VideoWriter(video)) as writer:
            writer.write(picture, 0)
        (frame,) = read_frames(video)
        for kind, decoded in (("an image", read_image(photo)), ("a video's frame", frame.image)):
            if decoded.shape != picture.shape or not np.allclose(decoded, picture.astype(int), atol=5):
                raise GpuforestError(f"{kind} was decoded wrongly")


def _show(name: str, value: str) -> None:
    print(f"{name:<23} {value}", flush=True)
