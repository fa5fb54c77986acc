"""The bundled models on sharp masks, shut eyes, shadows and profiles.

python -m bench.hard_faces DATA [--model M ...]
"""

import json
from pathlib import Path

import cv2
import numpy as np

import gpuforest
from bench.common import data_parser, print_table
from gpuforest.evaluation.scoring import mask_scores
from gpuforest.io.datasets import read_boxed_faces, read_dataset
from gpuforest.io.images import read_image

LEFT_EYE, RIGHT_EYE = list(range(36, 42)), list(range(42, 48))
LEFT_JAW, RIGHT_JAW = list(range(5)), list(range(12, 17))
PROFILE_YAW, SHUT_BELOW, SHADOW = 70, 0.15, 0.3


def fitted(model: gpuforest.Model, samples: list, images: list | None = None) -> gpuforest.Faces:
    return model.predict(images or [sample.image for sample in samples], [sample.box[None] for sample in samples])


def annotations(path: Path) -> list[dict]:
    return json.loads(path.read_text())["annotations"]


def openness(points: np.ndarray) -> np.ndarray:
    """(F,) height over width, as the mean of both eyes."""
    eyes = points[:, [LEFT_EYE, RIGHT_EYE]]
    gaps = np.linalg.norm(eyes[:, :, [1, 2, 0]] - eyes[:, :, [5, 4, 3]], axis=3)
    return (gaps[..., :2].mean(axis=2) / gaps[..., 2]).mean(axis=1)


def in_shadow(sample) -> np.ndarray:
    """The photo with a dark, soft patch over its left eye."""
    image, eye = read_image(sample.image), sample.points[LEFT_EYE]
    light, width = np.ones(image.shape[:2], np.float32), float(np.ptp(eye[:, 0]))
    cv2.circle(light, eye.mean(axis=0).astype(int).tolist(), round(1.3 * width), SHADOW, -1)
    return (image * cv2.GaussianBlur(light, (0, 0), width / 4)[..., None]).astype(np.uint8)


def figures(model: gpuforest.Model, data: Path):
    samples = read_boxed_faces(data / "celeba/test.json")
    faces = fitted(model, samples)
    iou, edge = np.mean([mask_scores(faces, row, sample)[:2] for row, sample in enumerate(samples)], axis=0)
    yield from (("CelebA: mask `iou`", iou), ("CelebA: mask `edge`", edge))

    common, *others = (
        read_dataset(data / f"{name}.json").samples for name in ("300w/common", "300w/challenging", "cofw/test68")
    )
    seen = [one for one in [*common, *others[0], *others[1]] if one.hidden is None or not one.hidden[36:48].any()]
    shut = [one for one in seen if openness(one.points[None])[0] < SHUT_BELOW]
    excess = openness(fitted(model, shut).points) - openness(np.array([one.points for one in shut]))
    yield "Shut eyes: excess height, in % of the width", 100 * excess.mean()
    shadowed = fitted(model, common[::3], [in_shadow(sample) for sample in common[::3]])
    yield "Eyes in a drawn shadow that are called hidden, %", 100 * (shadowed.regions["left_eye"] < 0.5).mean()

    yaw = np.array([face["head_pose"][0] for face in annotations(data / "pose/test.json")])
    visibility = fitted(model, read_boxed_faces(data / "pose/test.json")).visibility
    for part, left, right in (("eye", LEFT_EYE, RIGHT_EYE), ("jaw", LEFT_JAW, RIGHT_JAW)):
        far = np.where(yaw > 0, visibility[:, left].mean(axis=1), visibility[:, right].mean(axis=1))
        yield f"Profiles whose far {part} is called visible, %", 100 * (far[np.abs(yaw) > PROFILE_YAW] > 0.5).mean()


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model", nargs="+", default=["fast", "accurate", "open"])
    arguments = parser.parse_args()
    columns = [dict(figures(gpuforest.load(name, arguments.device), arguments.data)) for name in arguments.model]
    rows = ((name, *(f"{column[name]:.1f}" for column in columns)) for name in columns[0])
    print_table(("Figure", *(f"`{name}`" for name in arguments.model)), rows)


if __name__ == "__main__":
    main()
