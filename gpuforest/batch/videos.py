"""The work on one video, in parts of a fixed number of frames.

Each whole part is kept as a checkpoint, and the next run goes on after the last one. An unbroken run
makes the same parts, so it ends with the same bytes.
"""

import json
import os
import shutil
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from itertools import chain, count, islice, takewhile
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import cv2
import numpy as np

from gpuforest.batch.files import OwnFile
from gpuforest.batch.folder import CHECKPOINTS, RESULTS
from gpuforest.batch.inputs import Input, content_digest, short_digest
from gpuforest.batch.job import Result, Tally
from gpuforest.batch.picture import VIDEO_ENDING, Picture
from gpuforest.batch.worker import Worker, failure
from gpuforest.core.progress import progress
from gpuforest.core.threads import chunked, read_ahead
from gpuforest.faces import Faces
from gpuforest.faces.records import face_records
from gpuforest.io.results.joined_video import join_videos
from gpuforest.io.results.jsonl import encode_line
from gpuforest.io.results.names import output_stem, renumbered
from gpuforest.io.video import Frame, VideoWriter, read_frames
from gpuforest.video.lookahead import MOST_BATCH, batch_frames

FRAMES_PER_PART, FRAMES_AT_ONCE = 10 * MOST_BATCH, 20


@dataclass
class _Part:
    """The index of a part's ZIP file, which also holds its lines, files and stretches of video.

    start: its first frame's time. files: each one's folder and ending.
    video_sizes: for each folder that gets a video, its width and height.
    bookmark, tracker: where the reader and the tracker stood after its last frame.
    """

    start: float = 0.0
    frames: int = 0
    faces: int = 0
    files: list[tuple[str, str]] = field(default_factory=list)
    video_sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    bookmark: Any = None
    tracker: Any = None

    @classmethod
    def read(cls, archive: ZipFile) -> "_Part":
        return cls(**json.loads(archive.read("index")))


def work_on_video(worker: Worker, item: Input) -> Result:
    try:
        return _Video(worker, item).run()
    except Exception as error:
        return failure(item, worker.blame(item, error))


class _Video:
    def __init__(self, worker: Worker, item: Input) -> None:
        job = worker.job
        self._worker, self._item, self._stem = worker, item, output_stem(item.index, item.source)
        self._digest = content_digest(job.base / item.source)
        self._folder = job.folder / CHECKPOINTS / short_digest(item.source, item.occurrence, item.recipe, self._digest)
        self._tracker = worker.model.tracker(detect_every=job.detect_every, smooth=job.smooth, **job.detection)
        self._error: str | None = None

    def run(self) -> Result:
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            return self._assemble(self._write_parts())
        except BadZipFile:
            shutil.rmtree(self._folder)  # Or else every later run would fail on the same checkpoint.
            raise

    def _checkpoint(self, number: int) -> Path:
        return self._folder / f"{number:06d}.zip"

    def _write_parts(self) -> list[Path]:
        """Gives all the parts, with those of earlier runs. The last is short, and is no checkpoint."""
        paths, part = list(takewhile(Path.exists, map(self._checkpoint, count()))), _Part()
        if paths:
            with ZipFile(paths[-1]) as archive:
                part = _Part.read(archive)
        with (
            closing(self._frames(part, len(paths) * FRAMES_PER_PART)) as frames,
            closing(self._fitted(frames)) as fitted,
        ):
            while True:
                checkpoint, part = self._checkpoint(len(paths)), _Part(video_sizes=part.video_sizes)
                with self._worker.files.drafting(str(CHECKPOINTS)) as draft, draft.open("wb") as file:
                    with ZipFile(file, "w") as archive:
                        self._write_part(self._pictures(islice(fitted, FRAMES_PER_PART)), part, archive)
                    file.flush()
                    os.fsync(file.fileno())
                if part.frames < FRAMES_PER_PART:
                    return [*paths, draft]
                paths.append(draft.replace(checkpoint))

    def _frames(self, last: _Part, done: int) -> Generator[Frame]:
        """Those after the `last` part."""
        frames = read_frames(self._worker.job.base / self._item.source, last.bookmark)
        first = next(frames)
        if last.frames:
            self._tracker.restore(last.tracker, first.image)
        with closing(read_ahead(frames, batch_frames(first.image) + 1)) as later:
            yield from progress(
                later if last.frames else chain([first], later), Path(self._item.source).name, done=done
            )

    def _fitted(self, frames: Iterable[Frame]) -> Generator[tuple[Frame, Faces]]:
        worker, item = self._worker, self._item
        if item.boxes is None and not worker.job.cropped:
            waiting: deque[Frame] = deque()

            def images() -> Iterator[np.ndarray]:
                for frame in frames:
                    waiting.append(frame)
                    yield frame.image

            with closing(self._tracker.follow(images())) as results:
                yield from ((waiting.popleft(), faces) for faces in results)
            return
        for frame in frames:
            boxes = worker.boxes(item, frame.image, frame.number)
            yield frame, worker.model.predict([frame.image], [boxes], **worker.job.detection)

    def _pictures(self, fitted: Iterable[tuple[Frame, Faces]]) -> Iterator[tuple[Frame, Picture]]:
        """As far as the first error. Records cost little more for many frames than for one."""
        worker, item = self._worker, self._item
        try:
            for group in chunked(fitted, FRAMES_AT_ONCE, lambda pair: pair[0].image.size):
                records = iter(face_records(Faces.concatenate([faces for _, faces in group])))
                for frame, faces in group:
                    details = {"frame": frame.number, "time": round(frame.time, 6)}
                    yield frame, worker.picture(item, frame.image, faces, list(islice(records, len(faces))), **details)
        except Exception as error:
            self._error = worker.blame(item, error)

    def _write_part(self, pictures: Iterable[tuple[Frame, Picture]], part: _Part, archive: ZipFile) -> None:
        lines: list[bytes] = []
        videos: dict[str, tuple[Path, VideoWriter]] = {}
        with ExitStack() as stack:
            for frame, picture in pictures:
                if not part.frames:
                    part.start = frame.time
                for folder, image in picture.video_frames.items():
                    if folder not in videos:
                        draft = stack.enter_context(self._worker.files.drafting(self._video_name(folder)))
                        videos[folder] = draft, stack.enter_context(closing(VideoWriter(draft)))
                    # Parts can be joined only if they are of one size, and a video's size may change.
                    size = tuple(part.video_sizes.setdefault(folder, image.shape[1::-1]))
                    image = image if size == image.shape[1::-1] else cv2.resize(image, size)
                    videos[folder][1].write(image, frame.time - part.start)
                for folder, ending, data in picture.files:
                    archive.writestr(f"files/{len(part.files)}", data)
                    part.files.append((folder, ending))
                lines.append(encode_line(picture.head, picture.records))
                part.frames, part.faces, part.bookmark = (
                    part.frames + 1,
                    part.faces + len(picture.faces),
                    frame.bookmark,
                )
        for folder, (draft, _) in videos.items():
            archive.writestr(f"videos/{folder}", draft.read_bytes())
            draft.unlink()
        part.tracker = self._tracker.state()
        archive.writestr("lines", b"".join(lines))
        archive.writestr("index", json.dumps(asdict(part)))

    def _assemble(self, paths: list[Path]) -> Result:
        item, drafts = self._item, self._worker.files
        end = failure(item, self._error) if self._error else Result(item, b"", Tally(inputs=1))
        assert isinstance(end.lines, bytes)
        tally, files = end.tally, []
        with drafts.drafting(RESULTS) as lines, lines.open("wb") as out:
            for archive, part in _read_parts(paths):
                self._worker.check_stop()
                out.write(renumbered(archive.read("lines"), item.index))
                for number, (folder, ending) in enumerate(part.files):
                    files.append(drafts.write(folder, self._stem, ending, archive.read(f"files/{number}")))
                tally = tally.plus(Tally(frames=part.frames, faces=part.faces))
            out.write(end.lines)
        files += [self._join(paths, folder) for folder in part.video_sizes]
        paths[-1].unlink()
        return replace(end, lines=lines, tally=tally, files=files, digest=self._digest, checkpoints=self._folder.name)

    def _join(self, paths: list[Path], folder: str) -> OwnFile:
        videos = ((part.start, archive.read(f"videos/{folder}")) for archive, part in _read_parts(paths) if part.frames)
        with self._worker.files.drafting(self._video_name(folder)) as draft:
            join_videos(videos, draft)
        return self._worker.files.written(folder, VIDEO_ENDING, draft)

    def _video_name(self, folder: str) -> str:
        return f"{folder}/{self._stem}{VIDEO_ENDING}"


def _read_parts(paths: list[Path]) -> Iterator[tuple[ZipFile, _Part]]:
    for path in paths:
        with ZipFile(path) as archive:
            yield archive, _Part.read(archive)
