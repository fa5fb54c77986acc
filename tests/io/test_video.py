import json
import struct
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import pytest

from gpuforest.core.errors import InputError
from gpuforest.io.tone_mapping import HLG, PQ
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


def noisy_video(path, options=None, codec="mpeg4", seconds_of_sound=0, codec_options=None):
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate=25, options=codec_options, width=96, height=64)
        sound = seconds_of_sound and container.add_stream("aac", rate=8000, layout="mono")
        for image in np.random.default_rng(0).integers(0, 256, (50, 64, 96, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds_of_sound), "f"), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
    return path


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.mov", "a.avi", "a.ts", "a.flv"])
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


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "libx264"), ("a.flv", "libx264"), ("a.mxf", "mpeg2video")])
def test_a_video_that_is_cut_between_two_frames_is_an_error(tmp_path, name, codec):
    path = noisy_video(tmp_path / name, codec=codec)
    assert len(list(read_frames(path))) == 50
    with av.open(path) as container:
        between = [packet.pos for packet in container.demux()][25] - 8 * (name == "a.avi")
    path.write_bytes(path.read_bytes()[:between])
    with pytest.raises(InputError, match=r"cut short at 1\.0. s of 2\.0. s"):
        list(read_frames(path))


@pytest.mark.parametrize("riff_size", [None, b"\xff" * 4])
def test_an_avi_that_counts_more_frames_than_it_stores_is_whole(tmp_path, riff_size):
    path = noisy_video(tmp_path / "a.avi")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"strh") + 40, 500)
    data[4:8] = riff_size or data[4:8]
    path.write_bytes(data)
    assert len(list(read_frames(path))) == 50


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
def test_a_title_that_is_not_utf8_does_no_harm(tmp_path, name):
    path = noisy_video(tmp_path / name)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert len(list(read_frames(path))) == 50


def read_all(path, start=None):
    frames = []
    try:
        frames.extend((f.number, f.time, f.image.tobytes(), list(f.bookmark)) for f in read_frames(path, start))
    except InputError as error:
        return frames, str(error)
    return frames, None


@pytest.mark.parametrize("share", [1, 0.7])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_reading_from_a_bookmark_gives_the_rest_of_an_unbroken_read(tmp_path, name, share):
    open_groups = {"x264-params": "keyint=12:open-gop=1:b-adapt=0:scenecut=0"}
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = noisy_video(tmp_path / name, options, "libx264", codec_options=open_groups)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    whole, error = read_all(path)
    assert len(whole) > 20
    for index in (0, 11, 12, 13, len(whole) - 1):
        rest, same_error = read_all(path, json.loads(json.dumps(whole[index][3])))
        assert ([frame[:3] for frame in rest], same_error) == ([frame[:3] for frame in whole[index:]], error)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_bookmark_spares_the_frames_before_it(tmp_path, name):
    path = noisy_video(tmp_path / name, codec="libx264", codec_options={"g": "12"})
    whole, _ = read_all(path)
    with av.open(path) as container:
        early = [bytes(packet) for packet in container.demux()][3]
    path.write_bytes(path.read_bytes().replace(early, b"\xff" * len(early)))
    assert read_all(path)[0] != whole
    assert read_all(path, whole[40][3]) == (whole[40:], None)


def hdr_signal(nits, transfer):
    """The BT.2100 signal that shows this light, which is in BT.709's primaries."""
    light = nits @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]).T
    if transfer == PQ:
        power = (light / 10_000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    light = light / 1000 * (light / 1000 @ [0.2627, 0.678, 0.0593])[..., None] ** (-0.2 / 1.2)
    return np.where(light < 1 / 12, np.sqrt(3 * light), 0.1788 * np.log(np.abs(12 * light - 0.2847)) + 0.5599)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_keeps_its_colours_and_the_detail_in_its_highlights(tmp_path, transfer):
    colours = np.array([[190, 140, 110], [90, 60, 45], [30, 30, 30], [40, 90, 170], [60, 160, 70]])
    patches = np.r_[203 * (colours / 255) ** 2.4, [[nits] * 3 for nits in (203, 400, 1000)]]
    signal = np.tile(np.repeat(hdr_signal(patches, transfer), 16, axis=0), (64, 1, 1))
    frame = av.VideoFrame.from_ndarray((signal.clip(0, 1) * 65535).astype(np.uint16), format="rgb48le")
    with av.open(tmp_path / "a.mov", "w") as container:
        stream = container.add_stream("libx265", rate=25, options={"x265-params": "log-level=none:qp=4"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 128, 64, "yuv420p10le"
        stream.cctx.color_trc, stream.cctx.color_primaries, stream.cctx.colorspace = transfer, 9, 9
        frame = frame.reformat(format="yuv420p10le", dst_colorspace="bt2020", dst_color_range="MPEG")
        container.mux([*stream.encode(frame), *stream.encode()])
    shown = next(read_frames(tmp_path / "a.mov")).image[32, 8::16].astype(int)
    assert np.abs(shown[:5] - colours).max() <= 3
    assert (np.diff(shown[5:], axis=0, prepend=210) > 4).all()


@pytest.mark.parametrize(("matrix", "tag"), [("itu601", 6), ("itu709", 1)])
@pytest.mark.parametrize("levels", [1, 2], ids=["limited", "full"])
def test_the_stated_colour_matrix_and_range_are_obeyed(tmp_path, matrix, tag, levels):
    frame = av.VideoFrame.from_ndarray(np.full((64, 96, 3), (220, 60, 30), np.uint8), format="rgb24")
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=25, width=96, height=64)
        stream.cctx.colorspace, stream.cctx.color_range = tag, levels
        frame = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=levels)
        container.mux([*stream.encode(frame), *stream.encode()])
    assert next(read_frames(tmp_path / "a.mp4")).image[32, 48] == pytest.approx([220, 60, 30], abs=3)
