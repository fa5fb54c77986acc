"""iBUG `.pts`: one file for each face, with 1-based coordinates."""

from collections.abc import Iterator

from gpuforest.io.results.jsonl import Record
from gpuforest.io.results.names import frame_part


def pts_files(record: Record) -> Iterator[tuple[str, bytes]]:
    for number, face in enumerate(record["faces"]):
        rows = "".join(f"{x + 1:.2f} {y + 1:.2f}\n" for x, y in face["points"])
        text = f"version: 1\nn_points: {len(face['points'])}\n{{\n{rows}}}\n"
        yield f"{frame_part(record.get('frame'))}_{number}.pts", text.encode()
