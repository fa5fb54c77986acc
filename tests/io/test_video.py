import struct
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest

from gpuforest.core.errors import InputError
from gpuforest.io.video import VideoWriter, read_frames
from tests.fake_model import scene

IMAGE = scene((8, 8), size=24, shape=(64, 96))


def write_video(path, images, times):
    with closing(VideoWriter(path)) as writer:
        for image, time in zip(images, times, strict=True):
            writer.write(image, time)
    return path


def test_frames_keep_uneven_times_under_an_odd_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times = [0, 0.04, 0.05, 0.5, 0.54]
    path = write_video(tmp_path / "take 1: [a]=b,#%d 動画.mp4", [IMAGE] * 5, times)
    frames = list(read_frames(path.name))
    assert [frame.number for frame in frames] == [0, 1, 2, 3, 4]
    assert [frame.time for frame in frames] == pytest.approx(times, abs=1e-4)
    assert np.abs(frames[-1].image.astype(int) - IMAGE).mean() < 3


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("count", [1, 99])
def test_a_full_disk_is_an_ordinary_error(count):
    with pytest.raises(OSError, match="No space"):
        write_video(Path("/dev/full"), [IMAGE] * count, range(count))


def test_odd_sizes_are_padded(tmp_path):
    path = write_video(tmp_path / "a.mp4", [IMAGE[:63, :95]], [0])
    assert next(read_frames(path)).image.shape == IMAGE.shape


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), np.rot90(IMAGE, -1)),  # A phone held upright.
        ((-1, 0, 0, -1), np.rot90(IMAGE, 2)),
        ((0, -1, 1, 0), np.rot90(IMAGE)),
        ((-1, 0, 0, 1), IMAGE[:, ::-1]),
        ((0, 1, 1, 0), IMAGE.swapaxes(0, 1)),
    ],
)
def test_the_track_s_display_matrix_is_obeyed(tmp_path, matrix, shown):
    path = write_video(tmp_path / "a.mp4", [IMAGE] * 3, [0, 0.04, 0.08])
    data = bytearray(path.read_bytes())
    at = data.rindex(b"tkhd") + 44
    a, b, c, d = (value << 16 for value in matrix)
    data[at : at + 20] = struct.pack(">5i", a, b, 0, c, d)
    path.write_bytes(data)
    errors = [np.abs(frame.image.astype(int) - shown).mean() for frame in read_frames(path)]
    assert len(errors) == 3
    assert max(errors) < 3


def noisy_video(path, options=None, codec="mpeg4", seconds_of_sound=0):
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate=25, width=96, height=64)
        sound = seconds_of_sound and container.add_stream("aac", rate=8000, layout="mono")
        for image in np.random.default_rng(0).integers(0, 256, (50, 64, 96, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds_of_sound), "f"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
    return path


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.mov", "a.avi", "a.ts"])
def test_a_whole_video_with_longer_sound_is_whole(tmp_path, name):
    frames = list(read_frames(noisy_video(tmp_path / name, codec="libx264", seconds_of_sound=4)))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(50) / 25, abs=1e-3)


@pytest.mark.parametrize(("name", "options"), [("a.mkv", {}), ("a.mp4", {"movflags": "faststart"}), ("a.avi", {})])
def test_a_cut_video_gives_its_frames_and_then_an_error(tmp_path, name, options):
    path = noisy_video(tmp_path / name, options)
    whole = list(read_frames(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(InputError, match=r"cut short|damaged"):
        frames.extend(read_frames(path))
    assert 5 < len(frames) < 45
    assert all(np.array_equal(frame.image, whole[frame.number].image) for frame in frames)


@pytest.mark.parametrize(
    ("content", "reason"), [(None, "No such file"), (b"", "empty"), (b"text" * 99, "not a readable")]
)
def test_errors_name_the_cause(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=f"a.mp4: .*{reason}"):
        list(read_frames(tmp_path / "a.mp4"))


def test_a_playlist_cannot_pass_for_a_video(tmp_path):
    noisy_video(tmp_path / "other.avi")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    with pytest.raises(InputError, match="not a readable video"):
        list(read_frames(tmp_path / "a.mp4"))
