"""Names for the files that belong to one input: its masks, overlay and points."""

import os
import re

_FILES_PER_FOLDER = 100_000
_STEM_BYTES = 150
# A quote inside JSON text is escaped, so neither can match within a file's name or a message.
_NUMBER = re.compile(rb',"input":\d+,')
_NUMBER_IN_PATH = re.compile(rb'(":"(?<!"source":")\w+/)(?:\d+/)?\d{6,}_')


def output_stem(index: int, source: str) -> str:
    """A relative path with no extension. The input's place in the run keeps equal names apart."""
    stem = os.path.splitext(os.path.basename(source))[0]  # noqa: PTH119, PTH122 (pathlib is several times slower)
    return _prefix(index) + stem.encode(errors="ignore")[:_STEM_BYTES].decode(errors="ignore")


def frame_part(frame: int | None) -> str:
    """What follows the stem for one frame of a video."""
    return "" if frame is None else f"_frames/{frame:06d}"


def renumbered(lines: bytes, index: int) -> bytes:
    """An input's JSON Lines as they read when its place is `index`. Parsing them would take ten times as long."""
    prefix = _prefix(index).encode()
    return _NUMBER_IN_PATH.sub(lambda match: match[1] + prefix, _NUMBER.sub(b',"input":%d,' % index, lines))


def _prefix(index: int) -> str:
    folder = f"{index // _FILES_PER_FOLDER}/" if index >= _FILES_PER_FOLDER else ""
    return f"{folder}{index:06d}_"
