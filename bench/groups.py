"""For each of FairFace's groups: the faces that are found, and the mouths that are called covered. Few of them are.

python -m bench.groups DATA [--model M ...]
"""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

import gpuforest
from bench.common import data_parser, print_table
from gpuforest.io.datasets.labels import corners
from gpuforest.video.tracks import overlaps

FOUND_OVERLAP = 0.35


def figures(model: gpuforest.Model, photos: list[Path], boxes: np.ndarray) -> list[object]:
    """Mouths are judged from the given boxes, so that every face counts."""
    found = model.predict(photos)
    shared = overlaps(found.boxes.reshape(-1, 2, 2), boxes.reshape(-1, 2, 2))[np.arange(len(found)), found.image_index]
    recall = 100 * len(set(found.image_index[shared > FOUND_OVERLAP])) / len(photos)
    covered = model.predict(photos, boxes[:, None]).regions["mouth"] < 0.5
    return [f"{recall:.1f}", f"{100 * covered.mean():.1f}"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model", nargs="+", default=["accurate", "fast", "open"])
    arguments = parser.parse_args()
    models, folder = [gpuforest.load(name, arguments.device) for name in arguments.model], arguments.data / "fairface"
    coco, groups = json.loads((folder / "test.json").read_text()), defaultdict(list)
    photos = {image["id"]: folder / image["file_name"] for image in coco["images"]}
    for face in coco["annotations"]:
        groups[face["group"]].append((photos[face["image_id"]], corners(face["bbox"])))

    def row(group: str) -> list[object]:
        own, boxes = zip(*groups[group], strict=True)
        found, covered = zip(*(figures(model, list(own), np.array(boxes)) for model in models), strict=True)
        return [group, *found, *covered]

    first, *others = (f"`{name}`" for name in arguments.model)
    header = ("Group", f"Found, %: {first}", *others, f"Mouths called covered, %: {first}", *others)
    print_table(header, map(row, sorted(groups)))


if __name__ == "__main__":
    main()
