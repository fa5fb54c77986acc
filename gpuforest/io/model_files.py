"""The model file: a NumPy `.npz` archive of plain arrays, one of which is a JSON header. Nothing is pickled."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.errors import ModelFileError
from gpuforest.io.atomic import atomic_write

FORMAT, VERSION = "gpuforest", 2
MAX_BYTES = 4 << 30
Arrays = Mapping[str, np.ndarray]


def write_model_file(path: Path, header: Mapping[str, Any], arrays: Arrays) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    with atomic_write(path) as file:
        np.savez_compressed(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)  # type: ignore[arg-type]


def read_model_file(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays. The archive's checksums have been verified, and all floats are finite."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ModelFileError(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GB")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
        header = json.loads(arrays.pop("header").tobytes())
        if header["format"] != FORMAT:
            raise KeyError("format")
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelFileError(error.strerror) from error
    except ModelFileError:
        raise
    except (KeyError, TypeError) as error:
        raise ModelFileError("it is an archive, but not a gpuforest model") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        ValueError,
        EOFError,
        RuntimeError,
        MemoryError,
    ) as error:
        raise ModelFileError(f"it is damaged, or not a model file ({error})") from error
    if (version := header.get("version")) not in range(1, VERSION + 1):
        raise ModelFileError(f"its format is version {version}, and this release reads versions 1 to {VERSION}")
    for name, array in arrays.items():
        if array.dtype.kind not in "iufc" or (array.dtype.kind in "fc" and not np.isfinite(array).all()):
            raise ModelFileError(f"its array {name!r} holds something other than finite numbers")
    return header, arrays
