"""python run_mediapipe.py PHOTOS.npy LABELS.npz: MediaPipe's view of each portrait, and of its mirror image.

MediaPipe needs an older NumPy, so this runs in an environment of its own, and imports nothing of gpuforest.
"""

import sys
from typing import Any

import numpy as np

VERTICES = 468  # The irises follow them.


def mesh_in(tracker: Any, picture: np.ndarray) -> np.ndarray:
    """(VERTICES, 3) pixels, or NaN. The first pass starts from the portrait before, and only finds the face."""
    tracker.process(picture)
    found = tracker.process(picture).multi_face_landmarks
    if not found:
        return np.full((VERTICES, 3), np.nan)
    return np.array([(vertex.x, vertex.y, vertex.z) for vertex in found[0].landmark[:VERTICES]]) * len(picture)


def main(source: str, output: str) -> None:
    from mediapipe import solutions

    photos = np.load(source)
    count, side = photos.shape[:2]
    tracker = solutions.face_mesh.FaceMesh(refine_landmarks=True, min_detection_confidence=0.3)
    segmenter = solutions.selfie_segmentation.SelfieSegmentation(model_selection=0)
    meshes, people = np.empty((count, 2, VERTICES, 3), np.float32), np.empty((count, side, side), np.uint8)
    margin = side // 3  # Both networks expect some room about a head.
    for row, photo in enumerate(photos):
        padded = np.pad(photo, ((margin, margin), (margin, margin), (0, 0)), "edge")
        for view, picture in enumerate((padded, padded[:, ::-1].copy())):
            meshes[row, view] = mesh_in(tracker, picture) - (margin + 0.5, margin + 0.5, 0)
        people[row] = 255 * segmenter.process(padded).segmentation_mask[margin:-margin, margin:-margin]
    np.savez_compressed(output, meshes=meshes, people=people)


if __name__ == "__main__":
    main(*sys.argv[1:])
