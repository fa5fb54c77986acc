"""The parts of a face, level by level, from a point scheme."""

from collections.abc import Sequence

import numpy as np

from gpuforest.core.schemes import Scheme

DENSE_POINTS = 40  # Sparser schemes have no neighbourhood level.
GROUP, REGION, NEIGHBOURHOOD, POINT = range(4)


def _divide(points: Sequence[int], shape: np.ndarray, pieces: int) -> list[list[int]]:
    """Equal runs along the direction in which the points spread most."""
    centred = shape[list(points)] - shape[list(points)].mean()
    along = (centred * np.exp(-0.5j * np.angle((centred**2).sum()))).real
    runs = np.array_split(np.array(points)[np.argsort(along.round(3), kind="stable")], min(pieces, len(points)))
    return [run.tolist() for run in runs]


def part_levels(scheme: Scheme, mean_shape: np.ndarray, levels: int) -> dict[int, np.ndarray]:
    """For each level between the face and its points, from the top: (L,) the part that each point is in.

    `levels` counts the face and the patches as well, so 5 keeps all and 2 keeps none.
    """
    groups: Sequence[Sequence[Sequence[int]]] = scheme.hierarchy or [
        _divide(group, mean_shape, 2) for group in _divide(range(len(scheme)), mean_shape, 3)
    ]
    regions = [region for group in groups for region in group]
    parts: dict[int, Sequence[Sequence[int]]] = {
        GROUP: [[point for region in group for point in region] for group in groups],
        REGION: regions,
    }
    if len(scheme) >= DENSE_POINTS:
        parts[NEIGHBOURHOOD] = [half for region in regions for half in _divide(region, mean_shape, 2)]
    kept = [REGION, GROUP, NEIGHBOURHOOD][: levels - 2]
    owners = {level: np.empty(len(scheme), int) for level in parts if level in kept}
    for level, owner in owners.items():
        for number, part in enumerate(parts[level]):
            owner[list(part)] = number
    return owners
