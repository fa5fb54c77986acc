"""Masks from a folder of PNG files, one for each photo."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from gpuforest.core.errors import InputError
from gpuforest.io.datasets.samples import Sample


@dataclass(frozen=True, eq=False)
class PngMask:
    """A `Sample.read_mask`. `boxes` holds all the photo's faces, and `row` says which this is."""

    path: Path
    boxes: np.ndarray
    row: int

    def __call__(self, height: int, width: int) -> np.ndarray:
        try:
            with Image.open(self.path) as image:
                mask = _face_pixels(ImageOps.exif_transpose(image))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"the mask {self.path} cannot be used: {error}") from error
        self.require_size(mask.shape, height, width)
        if len(self.boxes) > 1:
            self._drop_other_faces(mask)
        return mask

    def require_size(self, size: tuple[int, ...], height: int, width: int) -> None:
        if size != (height, width):
            raise InputError(f"the mask {self.path} is {size[1]}x{size[0]}, but the photo is {width}x{height}")

    def _drop_other_faces(self, mask: np.ndarray) -> None:
        """Each pixel belongs to the face that is nearest, counted in that face's own size."""
        y, x = np.nonzero(mask)

        def distance(box: np.ndarray) -> np.ndarray:
            return np.hypot(x - box[::2].mean(), y - box[1::2].mean()) / np.hypot(*box[2:] - box[:2])

        own = distance(self.boxes[self.row])
        for box in self.boxes:
            nearer = distance(box) < own
            mask[y[nearer], x[nearer]] = False
            x, y, own = x[~nearer], y[~nearer], own[~nearer]


def _face_pixels(image: Image.Image) -> np.ndarray:
    """Face is what is opaque, if anything is transparent, and otherwise what is not black."""
    if image.mode in ("P", "PA", "LA", "RGB", "RGBA"):
        painted = image.convert("RGBA")
        red, green, blue, alpha = np.moveaxis(np.asarray(painted), 2, 0)
        if alpha.min() < 128:
            return alpha > alpha.max() // 2
        levels = np.maximum(np.maximum(red, green), blue)
        if not (np.array_equal(red, green) and np.array_equal(red, blue)):
            if painted.getcolors(2) is None:
                raise ValueError("it has more than two colours; paint the visible face in one colour on black")
            if levels.min() > 0 and painted.getcolors(1) is None:
                if image.mode != "P":
                    raise ValueError("neither of its colours is black; paint the visible face on black")
                return np.asarray(image) > 0
    else:
        levels = np.asarray(image)
    brightest = int(levels.max())
    if brightest < 128 and ((levels > 0) & (levels < brightest)).any():
        raise ValueError("it holds several class numbers; give the visible face 1 or 255, and all else 0")
    return levels > brightest // 2


def attach_masks(samples: list[Sample], folder: Path) -> list[Sample]:
    """Give each face the PNG named after its photo. Where there is none, the face keeps what it has."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of masks")
    files = (file for file in folder.rglob("*") if file.suffix.lower() == ".png")
    by_tail = {file.relative_to(folder).with_suffix("").parts: file for file in files}
    rows_by_photo = defaultdict(list)
    for row, sample in enumerate(samples):
        rows_by_photo[sample.image].append(row)

    masked, owners = list(samples), dict[Path, Path]()
    for photo, rows in rows_by_photo.items():
        folders = photo.parent.parts
        tails = ((*folders[start:], name) for start in range(len(folders) + 1) for name in (photo.stem, photo.name))
        file = next((by_tail[tail] for tail in tails if tail in by_tail), None)
        if file is None or (photo.suffix == file.suffix and photo.resolve() == file.resolve()):
            continue
        if owners.setdefault(file, photo) != photo:
            raise InputError(f"{file} could be the mask of {owners[file]} or of {photo}; use the photos' subfolders")
        boxes = np.array([samples[row].box for row in rows])
        for place, row in enumerate(rows):
            masked[row] = replace(samples[row], read_mask=PngMask(file, boxes, place))
    if not owners:
        raise InputError(f"{folder} has no mask named after a photo, such as {samples[0].image.stem}.png")
    return masked
