"""Joining videos without encoding them again."""

import io
from collections.abc import Iterable
from pathlib import Path

import av


def join_videos(parts: Iterable[tuple[float, bytes]], path: Path) -> None:
    """parts: MP4 files of one frame size from `VideoWriter`, each with the time at which it starts."""
    with av.open(str(path.absolute()), "w", format="mp4") as joined:
        last_tick = -1
        for start, data in parts:
            with av.open(io.BytesIO(data), "r", format="mp4") as part:
                source = part.streams.video[0]
                stream = joined.streams.video[0] if joined.streams else joined.add_stream_from_template(source)
                for packet in part.demux(source):
                    if packet.pts is not None and packet.time_base:
                        last_tick = max(packet.pts + round(start / packet.time_base), last_tick + 1)
                        packet.pts, packet.dts, packet.stream = last_tick, last_tick, stream
                        joined.mux(packet)
