"""iBUG `.pts`: one file for each face, with 1-based coordinates."""

from pathlib import Path

from gpuforest.core.schemes import Scheme
from gpuforest.io.results.jsonl import read_records
from gpuforest.io.results.names import output_stem


def write_pts(results: Path, scheme: Scheme, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for record in read_records(results):
        stem = output_stem(record["input"], record["source"], record.get("frame"))
        for number, face in enumerate(record["faces"]):
            path = folder / f"{stem}_{number}.pts"
            path.parent.mkdir(parents=True, exist_ok=True)
            rows = "".join(f"{x + 1:.2f} {y + 1:.2f}\n" for x, y in face["points"])
            path.write_bytes(f"version: 1\nn_points: {len(scheme)}\n{{\n{rows}}}\n".encode())
