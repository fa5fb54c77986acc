"""What a job offers to the things that it writes. A new kind of output is one more `Product`."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from gpuforest.core.schemes import Scheme
from gpuforest.faces import Faces
from gpuforest.io.images import encode_image
from gpuforest.io.results.jsonl import Record
from gpuforest.io.results.names import frame_part

_LARGEST_JPEG_SIDE = 65_500
VIDEO_ENDING = ".mp4"


@dataclass(eq=False)
class Picture:
    """One photo or video frame with its faces. `head` and `records`, one for each face, make its line.

    The job saves what is added here, names it after the input, and keeps it up to date on later runs.
    """

    stem: str
    image: np.ndarray
    faces: Faces
    head: Record
    records: list[Record]
    files: list[tuple[str, str, bytes]] = field(default_factory=list)
    """Folder, ending and contents."""
    video_frames: dict[str, np.ndarray] = field(default_factory=dict)

    def add_file(self, folder: str, ending: str, data: bytes) -> str:
        """Gives the file's path within the output folder."""
        ending = frame_part(self.head.get("frame")) + ending
        self.files.append((folder, ending, data))
        return f"{folder}/{self.stem}{ending}"

    def add_image(self, folder: str, image: np.ndarray) -> str:
        """For a photo, an image file. For a video, the next frame of a video file. Gives that file's path."""
        if "frame" in self.head:
            self.video_frames[folder] = image
            return f"{folder}/{self.stem}{VIDEO_ENDING}"
        ending = ".png" if max(image.shape) > _LARGEST_JPEG_SIDE else ".jpg"
        return self.add_file(folder, ending, encode_image(image, ending))


class Product(Protocol):
    """Something that is made from each picture's pixels or masks. It is pickled to reach a cluster."""

    @property
    def settings(self) -> dict[str, Any]:
        """All that shapes it, under the names of the user's options."""

    @property
    def folders(self) -> tuple[str, ...]: ...

    def check(self, scheme: Scheme, has_masks: bool) -> None:
        """Raise an InputError if such a model cannot give what it needs."""

    def add_to(self, picture: Picture) -> None: ...
