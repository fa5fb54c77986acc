"""Readers of labelled faces."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from gpuforest.io.datasets.samples import Background, Dataset, Sample
from gpuforest.schemes import BUILT_IN, Scheme

__all__ = ["Background", "Dataset", "Sample", "read_dataset"]


def _decode(counts: list[int], height: int, width: int) -> np.ndarray:
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape((height, width), order="F")


def read_dataset(path: Path, scheme: Scheme | None = None, masks: Path | None = None) -> Dataset:
    coco = json.loads(path.read_bytes())
    images = {image["id"]: path.parent / image["file_name"] for image in coco["images"]}
    faces = [a for a in coco["annotations"] if not a.get("iscrowd")]
    flagged = any(1 in a["keypoints"][2::3] for a in faces)
    samples = []
    ignore: dict[int, list[np.ndarray]] = {key: [] for key in images.keys() - {a["image_id"] for a in faces}}
    for a in coco["annotations"]:
        x, y, width, height = a["bbox"]
        box = np.array([x, y, x + width, y + height], np.float32)
        if a.get("iscrowd"):
            ignore.get(a["image_id"], []).append(box)
            continue
        rows = np.array(a["keypoints"], np.float32).reshape(-1, 3)
        points = np.where(rows[:, 2:] > 0, rows[:, :2], np.nan)
        mask = partial(_decode, a["segmentation"]["counts"]) if "segmentation" in a else None
        samples.append(Sample(images[a["image_id"]], box, points, rows[:, 2] == 1 if flagged else None, mask))
    if samples and scheme is None:
        scheme = next(known for known in BUILT_IN.values() if len(known) == len(samples[0].points))
    backgrounds = [Background(images[key], np.reshape(ignore[key], (-1, 4))) for key in sorted(ignore)]
    return Dataset(path, scheme, samples, backgrounds)
