"""Whether two fits, in frames that are close in time, show the same head. It does not recognise people."""

import cv2
import numpy as np

from gpuforest.core.arrays import as_complex, as_pairs
from gpuforest.core.geometry import Crop, affine_matrices, rounded_product, similarity_fitter, to_image

SIDE = 32
FINE = Crop(3 * SIDE, 3 * 23)  # It is averaged down, against noise and aliasing.
FINEST, COARSEST = 0.7, 3  # Deviations of the blurs between which the detail lies, in pixels.
# Likenesses. Of pairs of training photos 1.5% reach the first, and 99% of copies that are blurred, turned or darkened.
SAME_HEAD, SIMILAR_HEAD = 0.48, 0.25


class Looks:
    """Takes pictures of heads, all turned as near as can be to the (L, 2) `reference` points."""

    def __init__(self, reference: np.ndarray) -> None:
        shape = as_complex(reference.copy())
        shape = (shape - shape.mean()) / (3 * np.abs(shape - shape.mean()).mean() + 1e-6)
        self.reference, self._matrix = reference, similarity_fitter(shape).astype(np.complex128) @ FINE.matrix()

    def __call__(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(SIDE * SIDE,) float32 detail, free of the light. The product of two is their likeness, up to 1."""
        transform = rounded_product(as_complex(points[None].copy()), self._matrix)
        # OpenCV copies all that it is given of a frame that is BGR or grey.
        corners = as_pairs(to_image(transform, FINE.size * np.array([0, 1, 1j, 1 + 1j])))[0]
        ends = np.nan_to_num([corners.min(axis=0), corners.max(axis=0) + 1]).clip(0, np.subtract(image.shape[1::-1], 1))
        (x0, y0), (x1, y1) = ends.astype(int).tolist()
        image, matrix = image[y0 : y1 + 1, x0 : x1 + 1], affine_matrices(transform - [0, complex(x0, y0)])[0]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop = cv2.warpAffine(image, matrix, (FINE.size, FINE.size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        grey = cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        detail = _blurred(grey.astype(np.float32), FINEST) - _blurred(grey.astype(np.float32), COARSEST)
        energy = _blurred(detail * detail, 2 * COARSEST)
        detail = (detail / np.sqrt(energy + 0.1 * energy.mean() + 1e-3)).ravel()
        return detail / np.sqrt(detail @ detail + 1e-6)


def _blurred(values: np.ndarray, deviation: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), deviation)
