"""Tracking: jitter on noisy stills, lag on pans, and clips in which a hand crosses the mouth or chin.

python -m bench.video DATA [--model M] [--device D] [--quick]
"""

import argparse
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

import gpuforest
from gpuforest.io.datasets import read_dataset
from gpuforest.io.datasets.samples import Sample
from gpuforest.io.images import read_image
from gpuforest.io.video import read_frames
from gpuforest.model import DEFAULT_MODEL

FRAME, FACE_SIZE, NOISE = (640, 480), 160, 5
SETTLING = 10


def film(sample: Sample, path: np.ndarray) -> list[np.ndarray]:
    """Noisy frames in which the sample's face is centred on each x, y of `path`."""
    photo, rng = read_image(sample.image), np.random.default_rng(0)
    scale = FACE_SIZE / (sample.box[2] - sample.box[0])
    centre = (sample.box[:2] + sample.box[2:]) / 2 * scale
    frames = []
    for place in path:
        frame = cv2.warpAffine(photo, np.c_[np.eye(2) * scale, place - centre], FRAME, borderMode=cv2.BORDER_REPLICATE)
        frames.append(np.clip(frame + NOISE * rng.standard_normal(frame.shape, np.float32), 0, 255).astype(np.uint8))
    return frames


def about_path(results: Iterable[gpuforest.Faces], path: np.ndarray) -> np.ndarray:
    """(frames, L, 2) points of the face nearest the path, relative to it; NaN where there is no face."""
    rows = []
    for faces, place in zip(results, path, strict=True):
        points = faces.points - place
        distances = np.linalg.norm(points.mean(axis=1), axis=1)
        found = len(faces) and distances.min() < FACE_SIZE / 2
        rows.append(points[distances.argmin()] if found else np.full(points.shape[1:], np.nan))
    return np.array(rows)


def both_ways(model: gpuforest.Model, sample: Sample, path: np.ndarray) -> list[list[gpuforest.Faces]]:
    """Results frame by frame, and tracked."""
    frames = film(sample, path)
    return [list(map(step, frames)) for step in (model.predict, model.tracker().update)]


def jitter(points: np.ndarray) -> tuple[float, float]:
    """Root mean square distance of a point from its own mean, and from where it was a frame before."""
    spread, steps = points - np.nanmean(points, axis=0), np.diff(points, axis=0)
    return tuple(np.sqrt(2 * np.nanmean(np.square(gaps))) for gaps in (spread, steps))


def flicker(results: list[gpuforest.Faces], centre: np.ndarray) -> list[float]:
    """Mean change from frame to frame: in the head's angles, and in % in the visibility and in the mask's area."""
    own = [
        faces[np.linalg.norm(faces.points.mean(axis=1) - centre, axis=1).argmin()] for faces in results if len(faces)
    ]

    def change(member: str) -> float:
        values = [getattr(face, member) for face in own]
        return np.abs(np.diff(values, axis=0)).mean() if own and values[0] is not None else np.nan

    if not own or own[0].visibility is None:
        return [change("head_pose"), np.nan, np.nan]
    masks = np.abs(np.diff([face.mask(0) for face in own], axis=0)).sum(axis=(1, 2)) / FACE_SIZE**2
    return [change("head_pose"), 100 * change("visibility"), 100 * masks.mean()]


def print_steadiness(model: gpuforest.Model, samples: list[Sample], length: int) -> None:
    steps = np.arange(length)
    still = np.tile(np.divide(FRAME, 2), (length, 1))
    figures = [
        [
            [*jitter(about_path(results, still)[SETTLING:]), *flicker(results[SETTLING:], still[0])]
            for results in both_ways(model, sample, still)
        ]
        for sample in samples
    ]
    print(f"| Jitter ({FACE_SIZE} px face, noise {NOISE}) | Frame by frame | Tracked | Ratio |")
    print("|---|---:|---:|---:|")
    names = (
        "points about their mean, px",
        "points between frames, px",
        "head pose between frames, degrees",
        "visibility between frames, %",
        "mask between frames, % of the face",
    )
    for name, before, after in zip(names, *np.mean(figures, axis=0), strict=True):
        print(f"| {name} | {before:.3f} | {after:.3f} | {after / before:.2f} |", flush=True)

    print("\n| Pan | Mean lag, px | Worst photo, px |\n|---|---:|---:|")
    pans = {f"{speed} px a frame": speed * (steps - length / 2) for speed in (0.5, 2, 8)}
    pans["swaying 60 px every 20 frames"] = 60 * np.sin(steps * np.pi / 10)
    for name, shifts in pans.items():
        path = still + np.outer(shifts, (1, 0))
        heading = np.sign(np.gradient(shifts))[SETTLING:, None]
        lags = []
        for sample in samples:
            alone, tracked = (about_path(results, path)[SETTLING:] for results in both_ways(model, sample, path))
            lags.append(abs(np.nanmean((alone - tracked)[..., 0] * heading)))
        print(f"| {name} | {np.mean(lags):.2f} | {max(lags):.2f} |", flush=True)


def hidden_frames(track: list[gpuforest.Faces], points: Sequence[int]) -> str:
    """The runs of frames in which the points' mean visibility is under a half."""
    if track[0].visibility is None:
        return "not known"
    hidden = [(faces.visibility[:, list(points)].mean(axis=1) < 0.5).any() for faces in track]
    edges = np.flatnonzero(np.diff([False, *hidden, False])).reshape(-1, 2)
    return ", ".join(f"{start}-{end - 1}" for start, end in edges) or "none"


def print_clips(model: gpuforest.Model, clips: list[Path]) -> None:
    print("\n| Clip | Frames | In the first track | Tracks | Mouth hidden | Chin hidden | Frames a second |")
    print("|---|---:|---:|---:|---|---|---:|")
    parts = (model.scheme.regions["mouth"], [model.scheme.names.index("chin")])
    for clip in clips:
        tracker, started = model.tracker(), time.perf_counter()
        results = [tracker.update(frame.image) for frame in read_frames(clip)]
        rate = len(results) / (time.perf_counter() - started)
        first = [faces[faces.track_ids == 0] for faces in results]
        spans = " | ".join(hidden_frames(first, points) for points in parts)
        tracks = len(np.unique(np.concatenate([faces.track_ids for faces in results])))
        print(f"| {clip.name} | {len(results)} | {sum(map(len, first))} | {tracks} | {spans} | {rate:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds 300w/common.json and video/")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the script")
    arguments = parser.parse_args()
    model = gpuforest.load(arguments.model, arguments.device)
    samples = read_dataset(arguments.data / "300w/common.json").samples[::70]
    print_steadiness(model, samples[:2] if arguments.quick else samples, 50)
    print_clips(model, sorted((arguments.data / "video").glob("*.mkv")))


if __name__ == "__main__":
    main()
