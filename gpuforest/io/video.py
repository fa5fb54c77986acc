"""Reading the upright frames of a video with their times, and writing frames back."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from os import SEEK_CUR, PathLike
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from gpuforest.core.errors import InputError
from gpuforest.io.tone_mapping import HLG, PQ, tone_map

# Some containers name other files or addresses to read. A video is one local file.
_OPEN_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,mxf,m4v,mpegvideo"}
# These state their length. The others' is a guess, which cannot show that the file was cut.
_STATE_THEIR_LENGTH = frozenset({"mov", "matroska", "flv", "mxf"})
_HIDE_A_CUT_PACKET = frozenset({"mpeg", "mpegts", "m4v", "mpegvideo"})
_SEEK_EXACTLY = frozenset({"mov", "matroska"})
_UNKNOWN_RIFF_SIZE = 0xFFFFFFFF  # What a writer to a pipe leaves.
_LENGTH_SLACK_SECONDS = 0.25
_BT601 = 6
_TICK = Fraction(1, 90_000)


@dataclass(frozen=True, eq=False)
class Frame:
    """`number` counts from 0, `time` is in seconds from the start, and `image` is (H, W, 3) uint8 RGB.

    `bookmark` holds JSON values, with which `read_frames` starts again at this frame.
    """

    number: int
    time: float
    image: np.ndarray
    bookmark: tuple[Any, ...] = ()


class _Bookmark(NamedTuple):
    """`origin` is the first frame's stated time. `key_pts` is None where seeking might not give the same frames."""

    number: int = 0
    origin: float | None = None
    pts: int | None = None
    key_pts: int | None = None


def read_frames(path: str | PathLike[str], start: Sequence[Any] | None = None) -> Iterator[Frame]:
    """Every intact frame, as a player shows it, from the bookmark `start` on. A damaged or cut file then raises."""
    bookmark = _Bookmark(*start or ())
    try:
        if not Path(path).stat().st_size:
            raise InputError(f"{path}: the file is empty")
        for seek in (True, False) if bookmark.key_pts is not None else (False,):
            # An absolute path, as FFmpeg takes what stands before a colon for a protocol.
            with av.open(str(Path(path).absolute()), options=_OPEN_OPTIONS) as container:
                reader = _Reader(container, path)
                if (frames := reader.decode_from(bookmark) if seek else reader.decode()) is not None:
                    yield from reader.frames(frames, bookmark if seek else _Bookmark(), bookmark.number)
                    return
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable video ({error.strerror})") from None


class _Reader:
    """One pass over a video, which notes the signs of damage on its way."""

    def __init__(self, container: av.container.InputContainer, path: str | PathLike[str]) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream):
            raise InputError(f"{path}: the file has no video track")
        self._container, self._stream, self._path = container, stream, path
        self._formats = set(container.format.name.split(","))
        # Frames that are decoded side by side lose their mark of damage at random.
        stream.cctx.thread_type = "SLICE" if _HIDE_A_CUT_PACKET & self._formats else "AUTO"
        self._step = float(1 / (stream.guessed_rate or 25))
        self._scaler = VideoReformatter()
        self._damaged = False
        self._end = 0.0  # Of any track, in seconds.
        self._last_dts = -1

    def decode(self, key_pts: int | None = None) -> Iterator[av.VideoFrame]:
        for packet in self._container.demux():
            if packet.pts is not None and packet.time_base:
                self._end = max(self._end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not self._stream:
                continue
            self._last_dts = max(self._last_dts, packet.dts or 0)
            if packet.is_corrupt:
                self._damaged = True
                continue
            try:
                yield from self._stream.decode(packet)
            except av.InvalidDataError:
                # After a seek, frames that are shown before the key frame may lack their references.
                self._damaged |= key_pts is None or packet.pts is None or packet.pts >= key_pts

    def decode_from(self, bookmark: _Bookmark) -> Iterator[av.VideoFrame] | None:
        """The marked frame and all later ones. None if a seek does not lead to it."""
        assert bookmark.key_pts is not None
        assert bookmark.pts is not None
        with suppress(av.FFmpegError):
            self._container.seek(bookmark.key_pts, stream=self._stream)
            frames = self.decode(bookmark.key_pts)
            for frame in frames:
                if frame.pts == bookmark.pts and not frame.is_corrupt:
                    return chain([frame], frames)
                if frame.pts is None or frame.pts >= bookmark.pts:
                    break
        return None

    def frames(self, decoded: Iterator[av.VideoFrame], first: _Bookmark, skipped: int) -> Iterator[Frame]:
        """`first` marks the first of the decoded frames. Those numbered below `skipped` are not given."""
        number, origin, _, key_pts = first
        time, last_pts, seekable = -self._step, None, bool(_SEEK_EXACTLY & self._formats)
        for frame in decoded:
            # AVI stores no time of showing, and FFmpeg's guess at one comes out of order.
            ticks = frame.dts if "avi" in self._formats else frame.pts
            stated = None if ticks is None or not self._stream.time_base else float(ticks * self._stream.time_base)
            if origin is None:
                origin = stated or 0.0
            time = time + self._step if stated is None else stated - origin
            self._damaged |= frame.is_corrupt
            seekable &= not self._damaged and frame.pts is not None and (last_pts is None or frame.pts > last_pts)
            last_pts, key_pts = frame.pts, frame.pts if frame.key_frame else key_pts
            if number >= skipped and not frame.is_corrupt:
                bookmark = _Bookmark(number, origin, frame.pts, key_pts if seekable else None)
                yield Frame(number, time, _upright(self._rgb(frame), frame), tuple(bookmark))
            number += 1
        self._require_whole()
        if not number:
            raise InputError(f"{self._path}: the video has no frames")

    def _rgb(self, frame: av.VideoFrame) -> np.ndarray:
        is_hdr = frame.color_trc in (PQ, HLG)
        image = self._scaler.reformat(frame, format="rgb48le" if is_hdr else "rgb24", threads=1).to_ndarray()
        return tone_map(image, frame.color_trc, frame.color_primaries) if is_hdr else image

    def _require_whole(self) -> None:
        end, length, is_cut = self._end, 0.0, False
        if _STATE_THEIR_LENGTH & self._formats:
            length = (self._container.duration or 0) / av.time_base
            is_cut = end + self._step + _LENGTH_SLACK_SECONDS < length
        elif "avi" in self._formats:
            # The header's count alone proves nothing: it includes repeated frames, which are not stored.
            tick = float(self._stream.time_base or 0)
            end, length = (self._last_dts + 1) * tick, self._stream.frames * tick
            is_cut = end < length and _riff_is_cut(Path(self._path))
        if is_cut:
            raise InputError(f"{self._path}: the video is cut short at {end:.2f} s of {length:.2f} s")
        if self._damaged:
            raise InputError(f"{self._path}: parts of the video are damaged, and their frames were left out")


def _riff_is_cut(path: Path) -> bool:
    """Whether an AVI file ends inside one of its RIFF chunks, of which it has one for each gigabyte."""
    with path.open("rb") as file:
        while len(header := file.read(8)) == 8 and header.startswith(b"RIFF"):
            size = int.from_bytes(header[4:], "little")
            if size == _UNKNOWN_RIFF_SIZE:
                return False
            file.seek(size, SEEK_CUR)
        return file.tell() > path.stat().st_size


def _upright(image: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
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
            self._stream.cctx.height, self._stream.cctx.width = image.shape[:2]
            self._stream.cctx.pix_fmt = "yuv420p"
            self._stream.cctx.colorspace = _BT601  # What the scaler converts by. Players would guess another for HD.
            self._stream.time_base = self._stream.cctx.time_base = _TICK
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
