"""Writes the models in this folder and what they predict. Run it in a checkout of commit c310907 (release 0.1.0)."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import gpuforest
from tests.drawn_faces import drawn_batch, write_faces
from tests.small_models import SMALL

HERE = Path(__file__).parent
PATCHES = (
    "preset=glomface data.face_size=48 glomface.size=64 glomface.face_size=40 glomface.patch_size=30 "
    "glomface.patch_channels=[4,8,8] glomface.width=16 glomface.memory=32 glomface.part_widths=[16,16,16,16] "
    "glomface.iterations=2 glomface.batch=8 glomface.max_steps=120"
)

images, boxes, _, _ = drawn_batch(3)
results = {"images": images, "boxes": boxes}
with TemporaryDirectory() as folder:
    data = write_faces(Path(folder), 80, masks=0.7)
    for preset, overrides in (SMALL | {"glomface": PATCHES.split()}).items():
        model = gpuforest.train(data, Path(folder, f"{preset}.npz"), overrides, device="cpu")
        Path(HERE, f"{preset}.npz").write_bytes(Path(folder, f"{preset}.npz").read_bytes())
        faces = model.predict(images, boxes)
        for name in ("points", "scores", "visibility", "crop_masks", "mask_matrices"):
            if getattr(faces, name) is not None:
                results[f"{preset}/{name}"] = getattr(faces, name)
np.savez_compressed(HERE / "predictions.npz", **results)
