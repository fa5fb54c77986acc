"""Names for the files that belong to one input: its masks, overlay and points."""

from pathlib import PurePath

_FILES_PER_FOLDER = 100_000
_STEM_BYTES = 150


def output_stem(index: int, source: str, frame: int | None = None) -> str:
    """A relative path with no extension. The input's place in the run keeps equal names apart."""
    stem = PurePath(source).stem.encode(errors="ignore")[:_STEM_BYTES].decode(errors="ignore")
    folder = f"{index // _FILES_PER_FOLDER}/" if index >= _FILES_PER_FOLDER else ""
    name = f"{folder}{index:06d}_{stem}"
    return name if frame is None else f"{name}_frames/{frame:06d}"
