"""Following faces through a video, one frame at a time.

Points are steadied without lag by splitting the work: optical flow, which is quiet, carries last
frame's points along with the head, and the model, which is noisy, then only corrects them.
"""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.faces import Faces
from gpuforest.io.images import as_image
from gpuforest.io.inputs import Predictor

_LOST_BELOW = 0.3
_BETTER_BY = 0.15  # A detection replaces a live track's fit when it scores this much more.
_SAME_FACE_OVERLAP = 0.3
_MERGED_OVERLAP = 0.6
_STEADY_GAIN = 0.15  # The share of a small correction that is taken in one frame.
_REAL_MOVE = 0.03  # In face sizes. A correction this large is a blink or a word, and is taken whole.
_FLOW_FACE_SIZE = 64
_FLOW_POINTS = 24


@dataclass(eq=False)
class _Track:
    id: int
    points: np.ndarray
    flow: "_Flow | None" = None
    missed: int = 0
    visibility: np.ndarray | None = None


class Tracker:
    """Gives each face in a video a lasting id and steady points. Use one tracker for each video.

    A pickled or deep-copied tracker goes on from the frame that it had reached.

    detect_every: frames between searches for new faces. It also searches whenever a track is lost.
    patience: frames for which a lost face keeps its id.
    smooth: False gives each frame's own fit.
    color, detector, min_size: as for `Model.predict`.
    """

    def __init__(
        self,
        model: Predictor,
        *,
        detect_every: int = 10,
        patience: int = 30,
        smooth: bool = True,
        color: str = "rgb",
        **detection: Any,
    ) -> None:
        if detect_every < 1 or patience < 0:
            raise InputError(f"detect_every must be 1 or more and patience 0 or more; got {detect_every}, {patience}")
        self._model, self._color, self._detection = model, color, detection
        self._detect_every, self._patience, self._smooth = detect_every, patience, smooth
        self._tracks: list[_Track] = []
        self._tracks_made = self._frames_seen = 0

    def update(self, frame: Any) -> Faces:
        """The faces in the next frame, in the order of their `track_ids`."""
        image = as_image(frame, self._color)
        live = [track for track in self._tracks if not track.missed]
        fits = self._follow(image, live)
        due = self._frames_seen % self._detect_every == 0
        self._frames_seen += 1
        if due or not fits or len(fits) < len(live):
            found = self._model.predict([image], **self._detection)
            self._take_detections(found, fits)
            if not fits:
                self._age(fits)
                return replace(found, track_ids=np.zeros(0, np.int64))
        self._age(fits)
        return Faces.concatenate([self._settle(image, track, fits[track]) for track in self._tracks if track in fits])

    def state(self) -> dict[str, Any]:
        """What the tracker remembers, as JSON values: neither its model nor any pixels."""
        tracks = [
            [
                track.id,
                track.missed,
                track.points.tolist(),
                None if track.visibility is None else track.visibility.tolist(),
            ]
            for track in self._tracks
        ]
        return {"frames_seen": self._frames_seen, "tracks_made": self._tracks_made, "tracks": tracks}

    def restore(self, state: dict[str, Any], frame: Any) -> None:
        """Go on from a `state` that was taken just after `update(frame)`."""
        image = as_image(frame, self._color)
        self._frames_seen, self._tracks_made, self._tracks = state["frames_seen"], state["tracks_made"], []
        for number, missed, points, visibility in state["tracks"]:
            track = _Track(number, np.array(points, np.float32), missed=missed)
            track.visibility = None if visibility is None else np.array(visibility, np.float32)
            track.flow = None if missed else _Flow(image, track.points, track.visibility)
            self._tracks.append(track)

    def _follow(self, image: np.ndarray, live: list[_Track]) -> dict[_Track, Faces]:
        """The new fit of each track that is still on a face of its own."""
        if not live:
            return {}
        for track in live:
            if track.flow is not None:
                track.points = track.flow.carry(image)
        refined = self._model.refine([image], [np.stack([track.points for track in live])])
        overlaps = _overlaps(refined.points, refined.points)
        kept: list[int] = []
        for row in range(len(live)):
            if refined.scores[row] >= _LOST_BELOW and not (overlaps[row, kept] > _MERGED_OVERLAP).any():
                kept.append(row)
        return {live[row]: refined[row] for row in kept}

    def _take_detections(self, found: Faces, fits: dict[_Track, Faces]) -> None:
        """Pair detections with tracks, live ones first, and start a track for each one left over."""
        free = set(range(len(found)))
        followed, lost = list(fits), [track for track in self._tracks if track not in fits]
        for tracks in (followed, lost):
            if not tracks or not free:
                continue
            places = [fits[track].points[0] if track in fits else track.points for track in tracks]
            overlaps = _overlaps(np.stack(places), found.points)
            paired = set()
            for index, row in sorted(
                np.argwhere(overlaps > _SAME_FACE_OVERLAP).tolist(), key=lambda at: -overlaps[*at]
            ):
                track = tracks[index]
                if row not in free or track in paired:
                    continue
                free.remove(row)
                paired.add(track)
                if track not in fits or found.scores[row] > fits[track].scores[0] + _BETTER_BY:
                    fits[track], track.points = found[row], found.points[row]
        for row in sorted(free):
            self._tracks.append(_Track(self._tracks_made, found.points[row]))
            self._tracks_made += 1
            fits[self._tracks[-1]] = found[row]

    def _age(self, fits: dict[_Track, Faces]) -> None:
        for track in self._tracks:
            track.missed = 0 if track in fits else track.missed + 1
        self._tracks = [track for track in self._tracks if track.missed <= self._patience]

    def _settle(self, image: np.ndarray, track: _Track, fit: Faces) -> Faces:
        measured = fit.points[0]
        points = _corrected(track.points, measured) if self._smooth else measured
        visibility = fit.visibility
        if visibility is not None:
            visibility = visibility * ((points >= -0.5) & (points <= np.subtract(image.shape[1::-1], 0.5))).all(axis=1)
        track.points, track.visibility = points.copy(), None if visibility is None else visibility[0].copy()
        track.flow = _Flow(image, track.points, track.visibility)
        boxes = fit.boxes + np.tile((points - measured).mean(axis=0), 2)
        return replace(fit, points=points[None], boxes=boxes, visibility=visibility, track_ids=np.array([track.id]))


class _Flow:
    """A small grey copy of one face, from which to find how the head moved by the next frame."""

    def __init__(self, image: np.ndarray, points: np.ndarray, visibility: np.ndarray | None) -> None:
        size = _size(points)
        self._points, self._shape = points, image.shape
        self._step = max(1, int(size / _FLOW_FACE_SIZE))
        limits = image.shape[1::-1]
        self._corner = np.clip(points.min(axis=0) - size / 2, 0, limits).astype(int)
        self._extent = (np.clip(points.max(axis=0) + size / 2, 0, limits).astype(int) - self._corner) // self._step
        # A hand in front of the face has a motion of its own.
        anchors = points if visibility is None else points[visibility >= 0.5]
        anchors = anchors[:: max(1, len(anchors) // _FLOW_POINTS)]
        self._anchors = self._to_patch(anchors).astype(np.float32)
        self._before = self._patch(image) if len(anchors) >= 4 and self._extent.min() >= 16 else None

    def carry(self, image: np.ndarray) -> np.ndarray:
        """The points, moved with the head; or as they were, where its motion cannot be seen."""
        if self._before is None or image.shape != self._shape:
            return self._points
        moved, status, _ = cv2.calcOpticalFlowPyrLK(
            self._before,
            self._patch(image),
            self._anchors,
            self._anchors.copy(),
            winSize=(15, 15),
            maxLevel=3,
        )
        seen = status.ravel() == 1
        if seen.sum() < 4:
            return self._points
        motion, _ = cv2.estimateAffinePartial2D(self._anchors[seen], moved[seen], method=cv2.LMEDS)
        if motion is None or not 0.7 < np.hypot(*motion[0, :2]) < 1.4:
            return self._points
        before = self._to_patch(self._points)
        after = before @ motion[:, :2].T + motion[:, 2]
        return (self._points + (after - before) * self._step).astype(np.float32)

    def _to_patch(self, points: np.ndarray) -> np.ndarray:
        return (points - self._corner + 0.5) / self._step - 0.5

    def _patch(self, image: np.ndarray) -> np.ndarray:
        (x0, y0), (x1, y1) = self._corner, self._corner + self._extent * self._step
        grey = cv2.cvtColor(image[y0:y1, x0:x1], cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, self._extent.tolist(), interpolation=cv2.INTER_AREA)


def _corrected(expected: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """`expected` drawn toward `measured`: a little where they differ by noise, fully where by more."""
    gaps = measured - expected
    surprise = np.square(gaps).sum(axis=1, keepdims=True) / (_REAL_MOVE * _size(measured)) ** 2
    return (expected + np.minimum(_STEADY_GAIN + surprise, 1) * gaps).astype(np.float32)


def _size(points: np.ndarray) -> float:
    return max(float(np.ptp(points, axis=0).max()), 1.0)


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(A, B) intersection over union of the bounds of (A, L, 2) and (B, L, 2) points."""
    low, high = first.min(axis=1)[:, None], first.max(axis=1)[:, None]
    other_low, other_high = second.min(axis=1), second.max(axis=1)
    shared = np.maximum(np.minimum(high, other_high) - np.maximum(low, other_low), 0).prod(axis=2)
    return shared / np.maximum((high - low).prod(axis=2) + (other_high - other_low).prod(axis=1) - shared, 1e-6)
