"""Following faces through a video, one frame at a time."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.selection import Selection
from gpuforest.faces import Faces
from gpuforest.faces.predictor import Predictor
from gpuforest.io.images import as_image
from gpuforest.video.appearance import SAME_HEAD, Looks
from gpuforest.video.changes import Changes
from gpuforest.video.flow import Flow
from gpuforest.video.lookahead import Live, Lookahead, Starts
from gpuforest.video.searching import Searcher
from gpuforest.video.steadying import Steady
from gpuforest.video.tracks import SAME_PLACE, Track, array_from_json, array_to_json, best_pairs, overlaps, resumed

LOST_BELOW = 0.3
# A detection replaces a live track's fit, or under `max_faces` the track, if it scores this much more.
BETTER_BY = 0.15
MERGED_OVERLAP = 0.6


class _Fit(NamedTuple):
    """One face, and its look."""

    face: Faces
    look: np.ndarray


class Tracker:
    """Gives each face in a video a lasting id and steady results. Use one tracker for each video.

    A pickled or deep-copied tracker goes on from the frame that it had reached.

    detect_every: the most frames between searches for new faces. A change where all was quiet is searched at once.
    patience: frames for which a lost face keeps its id.
    smooth: False gives each frame's own fit.
    color, detector, min_size, min_score, max_faces, rolls: as for `Model.predict`.
    """

    def __init__(
        self,
        model: Predictor,
        *,
        detect_every: int = 10,
        patience: int = 30,
        smooth: bool = True,
        color: str = "rgb",
        max_faces: int | None = None,
        **detection: Any,
    ) -> None:
        if detect_every < 1 or patience < 0:
            raise InputError(f"detect_every must be 1 or more and patience 0 or more; got {detect_every}, {patience}")
        self._color, self._patience, self._smooth = color, patience, smooth
        self._selection = Selection(detection.get("min_score"), max_faces)
        self._least_score = max(LOST_BELOW, self._selection.min_score or 0)
        self._searcher = Searcher(model, detect_every, max_faces, detection)
        self._tracks: list[Track] = []
        self._tracks_made = self._frames_seen = 0
        self._changes, self._starts = Changes(), Starts()
        self._looks: Looks | None = None

    def update(self, frame: Any) -> Faces:
        """The faces in the next frame, in the order of their `track_ids`."""
        return self._update(as_image(frame, self._color), Live(self._searcher))

    def follow(self, frames: Iterable[Any]) -> Generator[Faces]:
        """What `update` gives for each frame, sooner. It reads up to 30 frames ahead, so each must be its own array."""
        with closing(Lookahead(self._searcher, (as_image(frame, self._color) for frame in frames))) as lookahead:
            for image in lookahead:
                yield self._update(image, lookahead)

    def _update(self, image: np.ndarray, work: Live) -> Faces:
        live = [track for track in self._tracks if not track.missed]
        fits = self._refit(image, live, work)
        if fits and len(fits) == len(live):
            self._changes, found = work.search(self._frames_seen, image, self._starts, self._changes)
        else:
            all_rolls = bool(live) or self._frames_seen % self._searcher.interval == 0
            self._changes, search = self._searcher.plan_whole(self._changes, image, all_rolls)
            found, self._starts = search(), Starts()  # Work that was begun early did not foresee this search.
        self._frames_seen += 1
        if found is not None and len(found):
            self._take_detections(image, found, fits)
        for track in self._tracks:
            track.missed = 0 if track in fits else track.missed + 1
        self._tracks = [track for track in self._tracks if track.missed <= self._patience]
        if not fits:
            assert found is not None
            return replace(found, track_ids=np.zeros(0, np.int64))
        return Faces.concatenate([self._settle(image, track, fits[track]) for track in self._tracks if track in fits])

    def state(self) -> dict[str, Any]:
        """What the tracker remembers, as JSON values. That includes a coarse copy of the frame, but not the model."""
        changes = self._changes
        return {
            "counts": [self._frames_seen, self._tracks_made],
            "tracks": [track.to_json() for track in self._tracks],
            "changes": [array_to_json(changes.searched), array_to_json(changes.busy), changes.credit, changes.waited],
            "starts": [array_to_json(self._starts.points), array_to_json(self._starts.boxes), self._starts.age],
            "reference": array_to_json(self._looks.reference if self._looks else None),
        }

    def restore(self, state: dict[str, Any], frame: Any) -> None:
        """Go on from a `state` that was taken just after `update(frame)`."""
        image, (searched, busy, *counts) = as_image(frame, self._color), state["changes"]
        self._frames_seen, self._tracks_made = state["counts"]
        self._tracks = [Track.from_json(values) for values in state["tracks"]]
        self._changes = Changes(array_from_json(searched), array_from_json(busy), *counts)
        points, boxes, age = state["starts"]
        self._starts = Starts(array_from_json(points), array_from_json(boxes), age)
        self._looks = Looks(array_from_json(state["reference"])) if state["reference"] else None
        for track in self._tracks:
            track.flow = None if track.missed else Flow(image, track.steady.points, track.steady.visibility)

    def _look(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        self._looks = self._looks or Looks(points.copy())
        return self._looks(image, points)

    def _refit(self, image: np.ndarray, live: list[Track], work: Live) -> dict[Track, _Fit]:
        """The new fit of each track that is still on a face of its own, and on the same one."""
        if not live:
            return {}
        for track in live:
            if track.flow is not None:
                track.steady = track.steady.carried(track.flow.motion(image))
        self._starts.keep_near(np.stack([track.steady.points for track in live]))
        refined = work.refine(self._frames_seen, image, self._starts)
        if not self._starts.age:
            self._starts.boxes = refined.boxes.copy()
        fits: dict[int, _Fit] = {}
        for row, track in enumerate(live):
            look = self._look(image, refined.points[row])
            # A poor fit can spoil the first of these, and a flow that failed the second.
            track.gone = bool(
                look @ track.look < SAME_HEAD and self._look(image, track.steady.points) @ track.look < SAME_HEAD
            )
            merged = fits and overlaps(refined.points[[row]], refined.points[list(fits)]).max() > MERGED_OVERLAP
            if not track.gone and refined.scores[row] >= self._least_score and not merged:
                fits[row] = _Fit(refined[row], look)
        return {live[row]: fit for row, fit in fits.items()}

    def _take_detections(self, image: np.ndarray, found: Faces, fits: dict[Track, _Fit]) -> None:
        """Pair detections with tracks, followed ones first, and start a track for each one left over."""
        followed, lost = list(fits), [track for track in self._tracks if track not in fits]
        new = {row: _Fit(found[row], self._look(image, found.points[row])) for row in range(len(found))}
        if followed:
            shared = overlaps(np.concatenate([fit.face.points for fit in fits.values()]), found.points)
            for index, row in best_pairs(shared - SAME_PLACE):
                track, fit = followed[index], new.pop(row)
                if fit.face.scores[0] > fits[track].face.scores[0] + BETTER_BY:
                    fits[track], track.steady = fit, Steady.of(fit.face)
        if lost and (rows := list(new)):
            for index, row in resumed(lost, found.points[rows], np.stack([fit.look for fit in new.values()])):
                track = lost[index]
                fits[track] = new.pop(rows[row])
                track.steady, track.gone = Steady.of(fits[track].face), False
        # Under `max_faces`, a face that has a track gives way only to a much surer one.
        tracks, newcomers = list(fits), list(new.values())
        scores = np.array(
            [fit.face.scores[0] + BETTER_BY for fit in fits.values()] + [fit.face.scores[0] for fit in newcomers]
        )
        kept = self._selection.rows(np.zeros(len(scores), np.int64), scores).tolist()
        for index in set(range(len(tracks))) - set(kept):
            del fits[tracks[index]]
        for fit in (newcomers[index - len(tracks)] for index in kept if index >= len(tracks)):
            self._tracks.append(Track(self._tracks_made, Steady.of(fit.face), fit.look))
            self._tracks_made += 1
            fits[self._tracks[-1]] = fit

    def _settle(self, image: np.ndarray, track: Track, fit: _Fit) -> Faces:
        track.steady = track.steady.corrected(fit.face) if self._smooth else Steady.of(fit.face)
        track.look, track.flow = fit.look, Flow(image, track.steady.points, track.steady.visibility)
        return track.steady.shown(fit.face, track.id)
