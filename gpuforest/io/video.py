"""Reading the upright frames of a video with their times, and writing frames back."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike
from pathlib import Path

import av
import cv2
import numpy as np

from gpuforest.core.errors import InputError

# Some containers name other files or addresses to read. A video is one local file.
_OPEN_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,mxf,m4v,mpegvideo"}
# These state their length. The others' is a guess, which cannot show that the file was cut.
_STATE_THEIR_LENGTH = frozenset({"mov", "matroska"})
_LENGTH_SLACK_SECONDS = 0.25
_TICK = Fraction(1, 90_000)


@dataclass(frozen=True, eq=False)
class Frame:
    """`number` counts from 0, `time` is in seconds from the start, and `image` is (H, W, 3) uint8 RGB."""

    number: int
    time: float
    image: np.ndarray


def read_frames(path: str | PathLike[str]) -> Iterator[Frame]:
    """Every intact frame, as a player shows it. A damaged or cut file then raises InputError."""
    try:
        if not Path(path).stat().st_size:
            raise InputError(f"{path}: the file is empty")
        # An absolute path, as FFmpeg takes what stands before a colon for a protocol.
        with av.open(str(Path(path).absolute()), options=_OPEN_OPTIONS) as container:
            yield from _frames(container, path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable video ({error.strerror})") from None


def _frames(container: av.container.InputContainer, path: str | PathLike[str]) -> Iterator[Frame]:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream):
        raise InputError(f"{path}: the file has no video track")
    stream.thread_type = "AUTO"
    step = float(1 / (stream.guessed_rate or 25))
    number = damaged = 0
    origin, time, end = None, -step, 0.0
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        damaged += packet.is_corrupt
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            damaged += 1
            continue
        for frame in frames:
            # AVI stores no time of showing, and FFmpeg's guess at one comes out of order.
            ticks = frame.dts if container.format.name == "avi" else frame.pts
            stated = None if ticks is None or not stream.time_base else float(ticks * stream.time_base)
            if origin is None:
                origin = stated or 0.0
            time = time + step if stated is None else stated - origin
            if frame.is_corrupt:
                damaged += 1
            else:
                yield Frame(number, time, _upright(frame))
            number += 1
    if _STATE_THEIR_LENGTH & set(container.format.name.split(",")):
        length = (container.duration or 0) / av.time_base
        if end + step + _LENGTH_SLACK_SECONDS < length:
            raise InputError(f"{path}: the video is cut short at {end:.2f} s of {length:.2f} s")
    if damaged:
        raise InputError(f"{path}: parts of the video are damaged, and their frames were left out")
    if not number:
        raise InputError(f"{path}: the video has no frames")


def _upright(frame: av.VideoFrame) -> np.ndarray:
    image: np.ndarray = frame.to_ndarray(format="rgb24")
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return image
    # The stored pixel x, y is shown at a x + c y, b x + d y.
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        image, a, d = cv2.transpose(image), c, b
    if a < 0:
        image = cv2.flip(image, 1)
    return cv2.flip(image, 0) if d < 0 else image


class VideoWriter:
    """An H.264 MP4 file whose frames keep the times that they are given. The first frame makes the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stream: av.VideoStream | None = None
        self._last_tick = -1
        self._failed = False

    def write(self, image: np.ndarray, time: float) -> None:
        height, width = image.shape[:2]
        if height % 2 or width % 2:  # Players want chroma at half size.
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if self._stream is None:
            self._container = av.open(str(self._path.absolute()), "w", format="mp4")
            options = {"preset": "veryfast", "crf": "20", "bf": "0"}
            self._stream = self._container.add_stream("libx264", options=options)
            self._stream.height, self._stream.width = image.shape[:2]
            self._stream.pix_fmt = "yuv420p"
            self._stream.time_base = self._stream.codec_context.time_base = _TICK
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        self._last_tick = max(round(time / _TICK), self._last_tick + 1)
        frame.pts, frame.time_base = self._last_tick, _TICK
        # FFmpeg crashes if it is given more after a write has failed, as on a full disk.
        self._failed = True
        self._container.mux(self._stream.encode(frame))
        self._failed = False

    def close(self) -> None:
        if self._stream is not None:
            stream, self._stream = self._stream, None
            with self._container:
                if not self._failed:
                    self._container.mux(stream.encode())
