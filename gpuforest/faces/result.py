"""The result of a prediction: parallel arrays with one row for each face."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from gpuforest.backend import Backend
from gpuforest.core.arrays import Array, as_complex, to_host
from gpuforest.core.errors import GpuforestError
from gpuforest.core.geometry import affine_matrices
from gpuforest.core.parts import centre, opening_rows
from gpuforest.core.schemes import Indices, Scheme
from gpuforest.faces.crops import image_crops, mask_crops
from gpuforest.faces.devices import backend_of, computed_beside
from gpuforest.faces.masks import Window, covered_shares, pasted, whole_masks
from gpuforest.faces.pose import has_head_pose, head_pose
from gpuforest.faces.templates import Template, inverted, template_named
from gpuforest.io.results.csv import ANGLES, BOX_SIDES, point_columns, visibility_columns


@dataclass(frozen=True, eq=False)
class Faces:
    """F faces of L points. Coordinates are 0-based pixels of the upright source image.

    image_index: (F,) int64, the index of each face's image in the call.
    image_sizes: (F, 2) int64 height and width of that image.
    boxes: (F, 4) float32 x0, y0, x1, y1.
    scores: (F,) float32 confidence, from 0 to 1, that this is a well-fitted face.
    points: (F, L, 2) float32 x, y.
    visibility: (F, L) float32 probability that the point is visible. None without a mask stage.
    crop_masks: (F, S, S) uint8, 255 for visible face. None without a mask stage.
    mask_matrices: (F, 2, 3) float32, from a crop mask's x, y to the image's.
    track_ids: (F,) int64, for faces in a video.
    pose_network: which of `pose.NETWORKS` gives `head_pose`.

    Everything else is worked out from these each time that it is asked for.
    """

    scheme: Scheme
    image_index: Array
    image_sizes: Array
    boxes: Array
    scores: Array
    points: Array
    visibility: Array | None = None
    crop_masks: Array | None = None
    mask_matrices: Array | None = None
    track_ids: Array | None = None
    pose_network: str = "face3d"

    def __post_init__(self) -> None:
        count = len(self)
        for name, array in self._arrays().items():
            if len(array) != count:
                raise ValueError(f"{name} has {len(array)} rows; expected {count}")

    def __len__(self) -> int:
        return len(self.image_index)

    def __repr__(self) -> str:
        return f"<Faces: {len(self)} of {len(self.scheme)} points>"

    def __getitem__(self, rows: Any) -> "Faces":
        """The faces picked by a number, a slice, an array of numbers or a boolean array."""
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            rows = slice(row, row + 1)
        picked: dict[str, Any] = {name: array[rows] for name, array in self._arrays().items()}
        return replace(self, **picked)

    def _arrays(self) -> dict[str, Array]:
        return {name: array for name in _ARRAY_FIELDS if (array := getattr(self, name)) is not None}

    @staticmethod
    def concatenate(parts: Sequence["Faces"], xp: Any = np) -> "Faces":
        """The rows of one or more results of the same model, in order."""
        if len(parts) == 1:
            return parts[0]
        joined = {name: xp.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()}
        return replace(parts[0], **joined)

    def to_host(self) -> "Faces":
        """The same faces in NumPy arrays."""
        on_host: dict[str, Any] = {name: to_host(array) for name, array in self._arrays().items()}
        return replace(self, **on_host)

    def mask(self, index: int) -> np.ndarray:
        """(H, W) float32 over the whole source image; 1 is visible face."""
        return self._in_image(index, whole=False)

    def whole_mask(self, index: int) -> np.ndarray:
        """As `mask`, with the covered parts included. Less `mask`, it is what covers the face."""
        return self._in_image(index, whole=True)

    def _in_image(self, index: int, whole: bool) -> np.ndarray:
        height, width = to_host(self.image_sizes[index]).tolist()
        window, values = self.mask_window(index, whole=whole)
        mask = np.zeros((height, width), np.float32)
        mask[window] = values / np.float32(255)
        return mask

    def mask_window(self, index: int, *, whole: bool = False) -> tuple[Window, np.ndarray]:
        """The rows and columns of the image that the mask, or the whole mask, touches, and its uint8 values there."""
        mask, matrix = to_host(_needed(self.crop_masks)[index]), to_host(_needed(self.mask_matrices)[index])
        if whole:
            mask = whole_masks(self.scheme, to_host(self.points[index])[None], mask[None], matrix[None])[0]
        return pasted(mask, matrix, to_host(self.image_sizes[index]))

    def _masks_on_host(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return to_host(self.points), to_host(_needed(self.crop_masks)), to_host(_needed(self.mask_matrices))

    @property
    def covered(self) -> np.ndarray:
        """(F,) float32 share of the whole face that is hidden, on the host."""
        return covered_shares(self.scheme, *self._masks_on_host())

    @property
    def regions(self) -> dict[str, Array]:
        """For each region of the scheme, (F,) mean visibility of its points."""
        return self._by_region("mean")

    @property
    def least_visibility(self) -> dict[str, Array]:
        """For each region, (F,) visibility of its most hidden point. It is low if any of the region is covered."""
        return self._by_region("min")

    def _by_region(self, reduction: str) -> dict[str, Array]:
        visibility = _needed(self.visibility)

        def of(rows: Indices) -> Array:
            return computed_beside(visibility, lambda _: getattr(visibility[:, list(rows)], reduction)(axis=1))

        return {name: of(rows) for name, rows in self.scheme.regions.items()}

    @property
    def head_pose(self) -> Array | None:
        """(F, 3) float32 yaw, pitch and roll in degrees. None unless the points are iBUG's 68.

        Positive yaw points the nose to the image's left, positive pitch looks up, and positive roll is clockwise.
        """
        if not has_head_pose(self.scheme):
            return None
        return computed_beside(
            self.points, lambda backend: head_pose(as_complex(self.points), self.pose_network, backend)
        )

    @property
    def openness(self) -> dict[str, Array]:
        """For each eye and the mouth that the scheme traces, (F,) height over width; NaN where it is hidden."""

        def of(rows: tuple[Indices, ...], backend: Backend) -> Array:
            xp, (left, right, top, bottom) = backend.xp, (centre(as_complex(self.points), some) for some in rows)
            ratios = xp.abs(bottom - top) / xp.maximum(xp.abs(right - left), 1e-6)
            if self.visibility is None:
                return ratios
            seen = xp.minimum(centre(self.visibility, rows[2]), centre(self.visibility, rows[3])) >= 0.5
            return xp.where(seen, ratios, np.float32("nan"))

        openings = opening_rows(self.scheme)
        return {name: computed_beside(self.points, partial(of, rows)) for name, rows in openings.items()}

    def crop_matrices(self, template: str = "arcface", size: int | None = None) -> Array:
        """(F, 2, 3) float32 from the image's x, y to an aligned crop's, as `cv2.warpAffine` takes them.

        template: "arcface", which is 112 pixels wide unless `size` is given, or "ffhq", which is 1,024.
        """
        chosen = template_named(template, size)

        def matrices(backend: Backend) -> Array:
            transforms = chosen.transforms(self.scheme, as_complex(self.points), backend.xp)
            return affine_matrices(inverted(transforms, backend.xp).astype(np.complex64), backend.xp)

        return computed_beside(self.points, matrices)

    def crops(self, images: Any, template: str = "arcface", size: int | None = None, *, color: str = "rgb") -> Array:
        """(F, S, S, 3) uint8 RGB, antialiased, from the same images and `color` as `predict` had.

        Faces that are all in one image need only that one. The crops of images on a GPU stay there.
        """
        chosen = template_named(template, size)
        return image_crops(images, color, self.image_index, self.image_sizes, self._transforms(chosen), chosen)

    def aligned_masks(self, template: str = "arcface", size: int | None = None, *, whole: bool = False) -> Array:
        """(F, S, S) uint8 that lie over `crops`: 255 is visible face, or with `whole` any of the face."""
        chosen, masks = template_named(template, size), _needed(self.crop_masks)
        if whole:
            masks = backend_of(masks).upload(whole_masks(self.scheme, *self._masks_on_host()))
        return mask_crops(masks, _needed(self.mask_matrices), self.image_sizes, self._transforms(chosen), chosen)

    def _transforms(self, template: Template) -> Array:
        def transforms(backend: Backend) -> Array:
            return template.transforms(self.scheme, as_complex(self.points), backend.xp).astype(np.complex64)

        return computed_beside(self.points, transforms)

    def to_dict(self, *, points: bool = True) -> dict[str, np.ndarray]:
        """Flat (F,) NumPy columns, for `pandas.DataFrame` or `polars.DataFrame`. Those of the CSV have its names.

        points: False leaves out each point's own columns.
        """
        faces, count = self.to_host(), len(self.scheme)
        columns = {"image_index": faces.image_index}
        if faces.track_ids is not None:
            columns["track_id"] = faces.track_ids
        columns |= {"score": faces.scores, **_named(BOX_SIDES, faces.boxes)}
        if (angles := faces.head_pose) is not None:
            columns |= _named(ANGLES, angles)
        columns |= {f"{name}_openness": values for name, values in faces.openness.items()}
        of_points = _named(point_columns(count), faces.points.reshape(-1, 2 * count))
        if faces.visibility is not None:
            of_points |= _named(visibility_columns(count), faces.visibility)
            columns["covered"] = faces.covered
            least = {f"{name}_least_visibility": values for name, values in faces.least_visibility.items()}
            for name, values in (*faces.regions.items(), *least.items()):
                while name in columns or name in of_points:  # A user's region may be called "score".
                    name = f"region_{name}"
                columns[name] = values
        return {name: values.copy() for name, values in (columns | of_points if points else columns).items()}


def _named(names: Sequence[str], values: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(names, values.T, strict=True))


def _needed(array: Array | None) -> Array:
    if array is None:
        raise GpuforestError("this model has no mask stage; load 'fast' or 'accurate' for masks and visibility")
    return array


_ARRAY_FIELDS = tuple(field.name for field in fields(Faces) if field.name not in ("scheme", "pose_network"))
