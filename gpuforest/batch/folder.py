"""The layout of an output folder, and claiming one for a run."""

import json
import os
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from gpuforest.core.errors import InputError
from gpuforest.io.atomic import atomic_write
from gpuforest.io.text import read_json

RESULTS = "faces.jsonl"
_STATE = ".gpuforest"
LEDGER, DRAFTS, CHECKPOINTS, _MANIFEST, _LOCK = (
    Path(_STATE, name) for name in ("ledger.sqlite", "drafts", "checkpoints", "run.json", "lock")
)
_LAYOUT = 2
START_ANEW = f"choose another output folder, or delete its {RESULTS} to replace them"


def products_in(folder: Path) -> set[str]:
    """The names in `folder` that a run wrote, and that are therefore never inputs."""
    if not os.path.isdir(folder / _STATE):  # noqa: PTH112 (it must not raise in a folder that we cannot enter)
        return set()
    return {_STATE, *_read_manifest(folder).get("products", ())}


@contextmanager
def claim(folder: Path, settings: dict[str, Any], products: list[str]) -> Generator[None]:
    """Hold `folder` for a run that writes `products` with these settings, or say why it cannot be done."""
    _manifest_for(folder, settings, products)
    with ExitStack() as stack:
        try:
            (folder / _STATE).mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / _LOCK, timeout=0))
        except filelock.Timeout:
            raise InputError(f"another run is writing to {folder}") from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"cannot write to the folder {folder}: {error.strerror}") from None
        manifest = _manifest_for(folder, settings, products)  # Again, now that no one else can change it.
        with atomic_write(folder / _MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1).encode())
        yield


def not_ours(path: str | Path) -> InputError:
    return InputError(f"{path} exists, and gpuforest did not write it; move it, or choose another output folder")


def edited(path: str | Path) -> InputError:
    return InputError(f"{path} was changed after it was written; move or delete it, and it will be written anew")


def _manifest_for(folder: Path, settings: dict[str, Any], products: list[str]) -> dict[str, Any]:
    earlier = _read_manifest(folder)
    ours = earlier.get("products", [])
    if earlier.get("layout") != _LAYOUT:
        # Nothing says which files within its folders are that version's own, so none can be removed.
        if left := [name for name in ours if _holds_something(folder / name)]:
            raise InputError(
                f"{folder} holds results of another version of gpuforest; "
                f"choose another output folder, or delete {', '.join(left)} from this one"
            )
    elif (folder / RESULTS).exists():
        names = settings | earlier["settings"]
        if changed := [name for name in names if earlier["settings"].get(name) != settings.get(name)]:
            raise InputError(
                f"{folder} holds results made with other settings ({', '.join(changed)}); repeat those, {START_ANEW}"
            )
    new = [name for name in products if name not in ours]
    for name in new:
        if os.path.lexists(folder / name):
            raise not_ours(folder / name)
    return {"layout": _LAYOUT, "settings": settings, "products": ours + new}


def _read_manifest(folder: Path) -> dict[str, Any]:
    return read_json(folder / _MANIFEST) if (folder / _MANIFEST).exists() else {}


def _holds_something(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists() and path.stat().st_size > 0
