"""Asking MediaPipe for its labels."""

import logging
import subprocess
import sys
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.training.job import Arrays, read_arrays, write_arrays

logger = logging.getLogger(__name__)

RELEASE = "mediapipe==0.10.21"  # Its wheel holds the networks, which later releases download.
PYTHONS = ">=3.9,<3.13"  # That release has no wheels for later ones.
SCRIPT = Path(__file__).with_name("run_mediapipe.py")


def mediapipe_labels(photos: np.ndarray, path: Path, python: Path | None) -> Arrays:
    """For (N, S, S, 3) portraits: `meshes` (N, 2, 468, 3) of each and of its mirror image, and `people` (N, S, S).

    They are kept in `path`. python: one that has MediaPipe; without it, MediaPipe is installed for this call.
    """
    checksum = zlib.crc32(photos.data)
    if not path.exists():
        with TemporaryDirectory() as scratch:
            source, output = Path(scratch, "photos.npy"), Path(scratch, "labels.npz")
            np.save(source, photos)
            logger.info("Labelling %d photos with MediaPipe", len(photos))
            subprocess.run(
                [python or install_mediapipe(Path(scratch, "venv")), "-I", SCRIPT, source, output], check=True
            )
            write_arrays(path, read_arrays(output) | {"checksum": np.array(checksum)}, compress=True)
    labels = read_arrays(path)
    if labels.get("checksum") != checksum:
        raise InputError(f"{path} does not hold MediaPipe's labels of these photos")
    return labels


def install_mediapipe(folder: Path, *others: str) -> Path:
    """The Python of a new environment with MediaPipe and the `others`. uv finds or fetches the Python."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--no-project", "--clear", "--python", PYTHONS, folder], check=True)
    python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    subprocess.run([*uv, "pip", "install", "--python", python, RELEASE, *others], check=True)
    return python
