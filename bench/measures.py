"""How right head pose is, and how well the measures of cover tell bare faces from covered ones.

python -m bench.measures DATA [--device D]
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import gpuforest
from bench.common import data_parser, print_table
from gpuforest.faces.pose import NETWORKS
from gpuforest.io.datasets import read_dataset
from gpuforest.io.text import read_json

PROFILE = 60


def pose_rows(data: Path, device: str) -> Iterator[list[object]]:
    coco = read_json(data / "pose/test.json")
    files = {image["id"]: data / "pose" / image["file_name"] for image in coco["images"]}
    boxes, truth = (np.array([face[key] for face in coco["annotations"]]) for key in ("bbox", "head_pose"))
    boxes[:, 2:] += boxes[:, :2]
    for name in ("accurate", "points", "open"):
        photos = [files[face["image_id"]] for face in coco["annotations"]]
        faces = gpuforest.load(name, device).predict(photos, boxes[:, None])
        for network in NETWORKS if name != "open" else [faces.pose_network]:
            errors = np.abs((replace(faces, pose_network=network).head_pose - truth + 180) % 360 - 180)
            frontal = errors[np.abs(truth[:, 0]) < PROFILE]
            yield [f"`{name}`, `{network}`", errors.mean(), *errors.mean(axis=0), frontal.mean()]


def cover_rows(data: Path, device: str) -> Iterator[list[object]]:
    samples = read_dataset(data / "cofw/test68.json").samples
    hidden = np.array([sample.hidden for sample in samples])
    bare, covered = ~hidden.any(axis=1), hidden.mean(axis=1) > 0.25
    for name in ("accurate", "fast", "open"):
        faces = gpuforest.load(name, device).predict([s.image for s in samples], [s.box[None] for s in samples])
        touched, shares = hidden[:, list(faces.scheme.regions["mouth"])].any(axis=1), faces.covered
        called = [measure["mouth"] < 0.5 for measure in (faces.least_visibility, faces.regions)]
        rates = [f"{each[touched].mean():.0%} / {each[~touched].mean():.0%}" for each in called]
        yield [f"`{name}`", *(f"{np.median(shares[rows]):.3f}" for rows in (bare, covered)), *rates]


def main() -> None:
    arguments = data_parser(__doc__).parse_args()
    print_table(
        ["Error in degrees", "Mean", "Yaw", "Pitch", "Roll", f"Mean under {PROFILE} of yaw"],
        pose_rows(arguments.data, arguments.device),
    )
    print_table(
        ["COFW-68", "Median `covered`, no point hidden", "Over a quarter hidden", "`least_visibility`", "`regions`"],
        cover_rows(arguments.data, arguments.device),
    )


if __name__ == "__main__":
    main()
