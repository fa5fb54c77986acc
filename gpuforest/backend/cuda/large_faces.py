"""Faces so large that the host cuts their crops, since a crop reads only a few of their pixels.

Both devices cut the same bytes, so no result depends on which of them does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.backend.base import Backend, Views
from gpuforest.core.arrays import Array, to_host

MOST_WINDOW_BYTES = 1 << 20  # Near this size, a face's crops take the host as long as a copy of its window.
FACES_A_TASK = 8


@dataclass(frozen=True)
class SplitViews(Views):
    """The table shows just one pixel of each large face. `large` views those faces on the host.

    rows, rows_on_device: (K,) int64, their places in the table.
    """

    large: Views
    rows: np.ndarray
    rows_on_device: Array

    def __getitem__(self, rows: Any) -> Views:
        raise TypeError("these views are partly on the host, and serve only to crop all of their faces")


def split_views(device: Backend, host: Backend, images: list[Array], windows: np.ndarray) -> Views:
    """As `Backend.view_faces`."""
    window_bytes = 3 * (windows[:, 2:] - windows[:, :2] + 1).prod(axis=1)
    rows = np.flatnonzero(window_bytes > MOST_WINDOW_BYTES)
    rows = rows[[isinstance(images[row], np.ndarray) for row in rows]]
    if not len(rows):
        return device.view_images(images, windows)
    sent = windows.copy()
    sent[rows, 2:] = sent[rows, :2]
    views, large = device.view_images(images, sent), host.view_images([images[row] for row in rows], windows[rows])
    return SplitViews(views.table, views.owner, large, rows, device.upload(rows))


def crop_large_faces(device: Backend, host: Backend, views: SplitViews, transforms: Array, crops: Array) -> None:
    """Fill in their rows of `crops`. It waits for the device once, however many they are."""
    own, (channels, height, width) = to_host(transforms)[views.rows], crops.shape[1:]

    def cut(first: int) -> np.ndarray:
        some = slice(first, first + FACES_A_TASK)
        return host.crop(views.large[some], own[some], height, width, channels)

    crops[views.rows_on_device] = device.upload(np.concatenate(host.map(cut, range(0, len(own), FACES_A_TASK))))
