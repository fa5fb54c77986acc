"""For each of FairFace's groups: the faces that are found, and the mouths that are called covered. Few of them are.

python -m bench.groups DATA [--model M]
"""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

import gpuforest
from bench.common import data_parser, print_table
from gpuforest.io.datasets.labels import corners
from gpuforest.model import DEFAULT_MODEL
from gpuforest.video.tracks import overlaps

FOUND_OVERLAP = 0.35


def figures(model: gpuforest.Model, photos: list[Path], boxes: np.ndarray) -> list[object]:
    """Mouths are judged from the given boxes, so that every face counts."""
    found = model.predict(photos)
    shared = overlaps(found.boxes.reshape(-1, 2, 2), boxes.reshape(-1, 2, 2))[np.arange(len(found)), found.image_index]
    recall = 100 * len(set(found.image_index[shared > FOUND_OVERLAP])) / len(photos)
    covered = model.predict(photos, boxes[:, None]).regions["mouth"] < 0.5
    return [len(photos), recall, 100 * covered.mean()]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    model, folder = gpuforest.load(arguments.model, arguments.device), arguments.data / "fairface"
    coco, groups = json.loads((folder / "test.json").read_text()), defaultdict(list)
    photos = {image["id"]: folder / image["file_name"] for image in coco["images"]}
    for face in coco["annotations"]:
        groups[face["group"]].append((photos[face["image_id"]], corners(face["bbox"])))
    rows = (
        [group, *figures(model, [photo for photo, _ in faces], np.array([box for _, box in faces]))]
        for group, faces in sorted(groups.items())
    )
    print_table(("Group", "Faces", "Found, %", "Mouths called covered, %"), rows)


if __name__ == "__main__":
    main()
