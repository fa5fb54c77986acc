"""The steps that the work on photos and on videos share."""

import threading
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from gpuforest.batch.files import Files
from gpuforest.batch.inputs import Input
from gpuforest.batch.job import Job, Result, Tally
from gpuforest.batch.picture import Picture
from gpuforest.core.errors import DeviceError, InputError
from gpuforest.faces import Faces
from gpuforest.io.inputs import checked_boxes
from gpuforest.io.results.jsonl import Record, encode_line
from gpuforest.io.results.names import output_stem
from gpuforest.model import Model

# A failed read is an InputError by now, so an OSError is a failed write.
STOPS_THE_RUN = (OSError, DeviceError, CancelledError)


class Worker:
    def __init__(self, model: Model, job: Job, stop: threading.Event) -> None:
        self.model, self.job, self._stop = model, job, stop
        self.files = Files(job.folder)

    def boxes(self, item: Input, image: np.ndarray, frame: int | None = None) -> np.ndarray | None:
        height, width = image.shape[:2]
        if self.job.cropped:
            return np.array([[0, 0, width, height]], np.float32)
        if item.boxes is None:
            return None
        if item.boxes.size not in (None, (height, width)):
            hint = "; its boxes may ignore the EXIF orientation" if item.boxes.size == (width, height) else ""
            stated = "x".join(map(str, reversed(item.boxes.size or ())))
            raise InputError(f"{item.source} is {width}x{height}, but {self.job.boxes} says {stated}{hint}")
        if (frame is None) != (None in item.boxes.frames):
            raise InputError(f"{item.source}: in {self.job.boxes}, a video must have frame numbers, and a photo none")
        name = item.source if frame is None else f"{item.source}, frame {frame}"
        return checked_boxes(np.reshape(item.boxes.frames.get(frame, []), (-1, 4)), name)

    def picture(self, item: Input, image: np.ndarray, faces: Faces, records: list[Record], **details: Any) -> Picture:
        """The image and its faces, with all the job's products added."""
        self.check_stop()
        head = {"source": item.source, "input": item.index, "width": image.shape[1], "height": image.shape[0]}
        picture = Picture(output_stem(item.index, item.source), image, faces, head | details, records)
        for product in self.job.products:
            product.add_to(picture)
        return picture

    def blame(self, item: Input, error: Exception) -> str:
        """The message for the input's `error` line. Raises if the fault is not the input's."""
        if isinstance(error, STOPS_THE_RUN):
            raise error
        if isinstance(error, InputError):
            return str(error).replace(str(self.job.base / item.source), item.source)
        if isinstance(error, MemoryError):
            return f"{item.source}: there is too little memory for it"
        self._check_device()
        return f"{item.source}: unexpected {type(error).__name__}: {error}"

    def check_stop(self) -> None:
        if self._stop.is_set():
            raise CancelledError

    def _check_device(self) -> None:
        """Each library under the model has its own errors. A broken device is one that fails on a blank image too."""
        try:
            blank = np.zeros((64, 64, 3), np.uint8)
            self.model.predict([blank], [np.array([[8, 8, 56, 56]], np.float32)])
        except Exception as error:
            raise DeviceError(f"{self.model.backend.name} has stopped working: {error}") from error


def failure(item: Input, message: str) -> Result:
    line = encode_line({"source": item.source, "input": item.index, "error": message}, [])
    return Result(item, line, Tally(inputs=1, failures=1), error=message)
