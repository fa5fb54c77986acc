"""The work on one chunk of a job: some photos, or one video. Threads and Dask workers run the same code."""

import hashlib
import io
import threading
import uuid
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpuforest.batch.inputs import Input
from gpuforest.batch.job import Done, Job, ModelFacts
from gpuforest.batch.output import MASKS, OVERLAYS, SCRATCH, Tally
from gpuforest.core.errors import InputError
from gpuforest.core.faces import Faces
from gpuforest.core.progress import progress
from gpuforest.core.threads import default_threads, in_order
from gpuforest.drawing import draw_faces
from gpuforest.io.images import read_image, write_image
from gpuforest.io.inputs import checked_boxes
from gpuforest.io.results.jsonl import Record, encode_line, face_records
from gpuforest.io.results.names import output_stem
from gpuforest.model import Model
from gpuforest.streaming import pipeline

_LARGEST_JPEG_SIDE = 65_500


class Threads:
    """The engine of a single process."""

    def __init__(self, model: Model, threads: int | None = None) -> None:
        self._model, self._threads = model, threads or default_threads()
        self.facts = ModelFacts.of(model)

    def run(self, job: Job, chunks: Iterable[list[Input]]) -> Generator[Done, None, None]:
        stop = threading.Event()
        pool = ThreadPoolExecutor(self._threads, "gpuforest-batch")
        work = partial(work_on, self._model, job, stop=stop)
        try:
            yield from in_order(partial(pool.submit, work), chunks, 4 * self._threads)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def digest_of(inputs: Iterable[Input]) -> str:
    """It changes when an input is renamed, rewritten, added or taken away."""
    facts = [(item.source, item.size, item.modified) for item in inputs]
    return hashlib.blake2b(ascii(facts).encode(), digest_size=8).hexdigest()


def work_on(model: Model, job: Job, chunk: list[Input], stop: threading.Event | None = None) -> Done:
    """Predict, write masks and overlays, and give the chunk's lines. Doing it twice does no harm."""
    worker = _ChunkWorker(model, job, stop or threading.Event())
    lines: bytes | Path
    if chunk[0].is_video:
        lines = SCRATCH / f"{uuid.uuid4().hex}.jsonl"
        with (worker.folder / lines).open("wb") as file:
            worker.video(chunk[0], file)
    else:
        buffer = io.BytesIO()
        worker.photos(chunk, buffer)
        lines = buffer.getvalue()
    worker.tally.inputs = len(chunk)
    return Done(digest_of(chunk), lines, worker.tally, worker.errors)


class _ChunkWorker:
    def __init__(self, model: Model, job: Job, stop: threading.Event) -> None:
        self._model, self._job, self._stop = model, job, stop
        self.folder = job.base / job.output
        self.tally = Tally()
        self.errors: list[str] = []

    def photos(self, chunk: list[Input], out: BinaryIO) -> None:
        items = iter(chunk)
        for batch in pipeline.predict_batches(self._model, chunk, self._load, min_size=self._job.min_size):
            self._write_batch(batch, items, out)
            del batch  # Its pixels go before the next ones are decoded.

    def _write_batch(self, batch: pipeline.Batch, items: Iterator[Input], out: BinaryIO) -> None:
        records = [] if batch.faces is None else face_records(batch.faces)
        for entry in batch.entries:
            self._check_stop()
            item = next(items)
            if isinstance(entry, InputError):
                out.write(self._failure(item, entry))
                continue
            assert batch.faces is not None
            image, rows = entry[0].image, entry[1]
            stem = output_stem(item.index, item.source)
            head = _head(item, image)
            if self._job.masks:
                self._write_masks(stem, batch.faces[rows], records[rows])
            if self._job.overlays:
                head["overlay"] = f"{OVERLAYS}/{stem}.{'png' if max(image.shape) > _LARGEST_JPEG_SIDE else 'jpg'}"
                write_image(self._place(head["overlay"]), draw_faces(image, batch.faces[rows]))
            out.write(encode_line(head, records[rows]))
            self.tally.images += 1
            self.tally.faces += rows.stop - rows.start

    def video(self, item: Input, out: BinaryIO) -> None:
        # Imported here, as loading FFmpeg would slow the start of every run on photos.
        from gpuforest.io.video import VideoWriter, read_frames

        job = self._job
        tracker = self._model.tracker(detect_every=job.detect_every, smooth=job.smooth, min_size=job.min_size)
        overlay = {"overlay": f"{OVERLAYS}/{output_stem(item.index, item.source)}.mp4"} if job.overlays else {}
        draft = self.folder / SCRATCH / f"{uuid.uuid4().hex}.mp4"
        with closing(VideoWriter(draft)) as writer:
            try:
                for frame in progress(read_frames(job.base / item.source), Path(item.source).name):
                    self._check_stop()
                    boxes = self._boxes(item, frame.image, frame.number)
                    faces = (
                        tracker.update(frame.image) if boxes is None else self._model.predict([frame.image], [boxes])
                    )
                    records = face_records(faces)
                    if job.masks:
                        self._write_masks(output_stem(item.index, item.source, frame.number), faces, records)
                    if job.overlays:
                        writer.write(draw_faces(frame.image, faces), frame.time)
                    head = _head(item, frame.image) | {"frame": frame.number, "time": round(frame.time, 6)}
                    out.write(encode_line(head | overlay, records))
                    self.tally.frames += 1
                    self.tally.faces += len(faces)
            except InputError as error:
                out.write(self._failure(item, error))
            except MemoryError:
                out.write(self._failure(item, f"{item.source}: there is too little memory for its frames"))
        if draft.exists():
            draft.replace(self._place(overlay["overlay"]))

    def _load(self, item: Input) -> pipeline.Loaded:
        self._check_stop()
        if item.error:
            raise InputError(item.error)
        try:
            image = read_image(self._job.base / item.source)
        except MemoryError:
            raise InputError(f"{item.source}: there is too little memory to decode it") from None
        return pipeline.Loaded(item.source, image, self._boxes(item, image))

    def _boxes(self, item: Input, image: np.ndarray, frame: int | None = None) -> np.ndarray | None:
        height, width = image.shape[:2]
        if self._job.cropped:
            return np.array([[0, 0, width, height]], np.float32)
        if item.boxes is None:
            return None
        if item.boxes.size not in (None, (height, width)):
            hint = "; its boxes may ignore the EXIF orientation" if item.boxes.size == (width, height) else ""
            stated = "x".join(map(str, reversed(item.boxes.size or ())))
            raise InputError(f"{item.source} is {width}x{height}, but {self._job.boxes} says {stated}{hint}")
        if (frame is None) != (None in item.boxes.frames):
            raise InputError(f"{item.source}: in {self._job.boxes}, a video must have frame numbers, and a photo none")
        name = item.source if frame is None else f"{item.source}, frame {frame}"
        return checked_boxes(np.reshape(item.boxes.frames.get(frame, []), (-1, 4)), name)

    def _write_masks(self, stem: str, faces: Faces, records: list[Record]) -> None:
        for row, record in enumerate(records):
            self._check_stop()
            window, values = faces.mask_window(row)
            mask = np.zeros(faces.image_sizes[row], np.uint8)
            mask[window] = values
            record["mask"] = f"{MASKS}/{stem}_{row}.png"
            write_image(self._place(record["mask"]), mask)

    def _place(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _failure(self, item: Input, error: InputError | str) -> bytes:
        message = str(error).replace(str(self._job.base / item.source), item.source)
        self.errors.append(message)
        self.tally.failures += 1
        return encode_line({"source": item.source, "input": item.index, "error": message}, [])

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise CancelledError


def _head(item: Input, image: np.ndarray) -> Record:
    return {"source": item.source, "input": item.index, "width": image.shape[1], "height": image.shape[0]}
