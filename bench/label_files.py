"""Made-up labelled faces, written in each format that gpuforest reads. The tests use them too."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from gpuforest.core.schemes import IBUG68, LFW10, WFLW98, Scheme

SIDE = 96
BOX = (20, 22, 56, 60)
_FEATURES = {
    "left_eye_outer": (-20, -14),
    "left_eye_inner": (-8, -14),
    "mouth_left": (-11, 15),
    "upper_lip_top": (0, 12),
    "lower_lip_bottom": (0, 21),
}


def made_up_points(scheme: Scheme, count: int) -> np.ndarray:
    """(count, L, 2) whole-number points of symmetric faces, with the eyes and mouth in their places."""
    random = np.random.default_rng(0)
    face = np.zeros((len(scheme), 2))
    for point in sorted(range(len(scheme)), key=lambda point: scheme.names[point] in _FEATURES):
        partner = scheme.mirror[point]
        x, y = _FEATURES.get(scheme.names[point], random.uniform((-24, -20), (-4, 26)))
        face[point], face[partner] = (x * (partner != point), y), (-x * (partner != point), y)
    jitter = random.integers(-1, 2, (count, len(scheme), 2)) + random.integers(-2, 3, (count, 1, 2))
    return np.rint(face) + SIDE // 2 + jitter


def write_photos(folder: Path, count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (SIDE, SIDE), (170, 130, 110)).save(folder / "0.jpg")
    photo = (folder / "0.jpg").read_bytes()
    for row in range(1, count):
        (folder / f"{row}.jpg").write_bytes(photo)


def coco_fields(points: np.ndarray, names: list[str] | None = None) -> dict:
    keypoints = np.dstack([points, np.full(points.shape[:2], 2)]).reshape(len(points), -1).tolist()
    rows = range(len(points))
    return {
        "images": [{"id": row, "file_name": f"{row}.jpg", "width": SIDE, "height": SIDE} for row in rows],
        "annotations": [
            {"id": row + 1, "image_id": row, "category_id": 1, "bbox": list(BOX), "keypoints": keypoints[row]}
            for row in rows
        ],
        "categories": [{"id": 1, "name": "face", "keypoints": names or list(map(str, range(points.shape[1])))}],
    }


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def _spaced(values: np.ndarray) -> str:
    return " ".join(f"{value:g}" for value in values.ravel().tolist())


def write_json(path: Path, fields: dict) -> Path:
    return _write(path, json.dumps(fields))


def write_coco(folder: Path, points: np.ndarray) -> Path:
    return write_json(folder / "faces.json", coco_fields(points))


def write_pts(folder: Path, points: np.ndarray) -> Path:
    for row, face in enumerate(points + 1):
        lines = "\n".join(f"{x:g} {y:g}" for x, y in face.tolist())
        _write(folder / f"{row}.pts", f"version: 1\nn_points: {len(face)}\n{{\n{lines}\n}}\n")
    return folder


def write_dlib(folder: Path, points: np.ndarray) -> Path:
    lines = ["<?xml version='1.0' encoding='ISO-8859-1'?>", "<dataset>", "<images>"]
    for row, face in enumerate(points.tolist()):
        lines.append(f"<image file='{row}.jpg'>")
        lines.append("<box left='{}' top='{}' width='{}' height='{}'>".format(*BOX))
        # dlib orders parts as text: 0, 1, 10, 11.
        lines += sorted(f"<part name='{name}' x='{x:g}' y='{y:g}'/>" for name, (x, y) in enumerate(face))
        lines += ["</box>", "</image>"]
    return _write(folder / "faces.xml", "\n".join([*lines, "</images>", "</dataset>"]))


def write_wflw(folder: Path, points: np.ndarray) -> Path:
    box = _spaced(np.r_[BOX[:2], np.add(BOX[:2], BOX[2:])])
    lines = (f"{_spaced(face)} {box} 0 0 1 0 0 0 {row}.jpg\n" for row, face in enumerate(points))
    return _write(folder / "wflw.txt", "".join(lines))


def write_dantone(folder: Path, points: np.ndarray) -> Path:
    box = _spaced(np.array(BOX))
    lines = (f"{row}.jpg {box} 0 {len(face)} {_spaced(face)} \n" for row, face in enumerate(points - BOX[:2]))
    return _write(folder / "lfw.txt", "# image_name face_bbox_x\nleft_eye_left_y\n" + "".join(lines))


FORMATS = {
    "coco": (write_coco, IBUG68),
    "pts": (write_pts, IBUG68),
    "dlib": (write_dlib, IBUG68),
    "wflw": (write_wflw, WFLW98),
    "dantone": (write_dantone, LFW10),
}
