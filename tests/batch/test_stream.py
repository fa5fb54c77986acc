import io
import tarfile
from itertools import count, islice
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.core import threads
from gpuforest.core.errors import InputError
from gpuforest.io.images import encode_image, write_image
from gpuforest.streaming.stream import stream
from tests.fake_model import FakeModel, scene

FACE = scene((10, 10))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(0, 3), max_size=12), st.integers(1, 5), st.integers(1, 3), st.integers(1, 5))
def test_each_image_gets_its_own_faces_in_order(counts, batch_size, threads, most_images):
    images = [scene(*[(50 * face, number) for face in range(faces)]) for number, faces in enumerate(counts)]
    model = FakeModel(batch_size=batch_size, most_images=most_images)
    results = list(stream(model, iter(images), threads=threads))
    expected = [[number] * faces for number, faces in enumerate(counts)]
    assert [faces.boxes[:, 1].tolist() for faces in results] == expected
    assert [faces.image_index.tolist() for faces in results] == expected


def test_an_endless_source_is_read_only_a_little_ahead():
    taken = count()
    assert len(list(islice(stream(FakeModel(), (FACE for _ in taken), threads=2), 10))) == 10
    assert next(taken) <= 10 + 4 * 4


def test_a_source_may_reuse_its_buffer():
    def camera():
        buffer = scene()
        for x in range(9):
            buffer[:] = scene((x, 0))
            yield buffer

    assert [faces.boxes[0, 0] for faces in stream(FakeModel(), camera())] == list(range(9))


def test_paths_are_rgb_whatever_the_order_of_arrays(tmp_path):
    red = FACE * np.uint8([1, 0, 0])
    write_image(tmp_path / "a.png", red)
    assert [len(faces) for faces in stream(FakeModel(), ["a.png", red[..., ::-1], red], color="bgr")] == [
        1,
        1,
        0,
    ]


def test_a_streamed_archive_s_members_are_read_before_they_close():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for x in range(9):
            data, member = encode_image(scene((x, 0)), ".png"), tarfile.TarInfo(f"{x}.png")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    with tarfile.open(fileobj=io.BytesIO(packed.getvalue()), mode="r|") as archive:
        results = stream(FakeModel(), map(archive.extractfile, archive))
        assert [faces.boxes[0, 0] for faces in results] == list(range(9))


def test_bad_bytes_and_files_are_named_and_a_lone_one_is_refused():
    data, closed = encode_image(FACE, ".png"), io.BytesIO()
    closed.close()
    cut, unread, whole = stream(FakeModel(), [data[:60], closed, data], errors="yield")
    assert (str(cut)[:8], str(unread)[:8], len(whole)) == ("image 0:", "image 1:", 1)
    for lone in data, io.BytesIO(data):
        with pytest.raises(InputError, match="a single one"):
            next(stream(FakeModel(), lone))


def test_an_image_is_tried_alone_before_a_full_gpu_is_blamed_on_it():
    model, failures = FakeModel(batch_size=1), iter([True, False, True, True])
    model.backend, predict = SimpleNamespace(name="cuda:0"), model.predict

    def crowded(*arguments, **options):
        if next(failures):
            raise MemoryError
        return predict(*arguments, **options)

    model.predict = crowded
    first, second = stream(model, [FACE, FACE], threads=1, errors="yield")
    assert len(first) == 1
    assert "too little memory" in str(second)


def test_an_error_comes_in_its_turn():
    results = []
    with pytest.raises(InputError, match=r"gone\.jpg"):
        results.extend(stream(FakeModel(), [FACE, FACE, "gone.jpg", FACE]))
    assert len(results) == 2


def test_errors_can_be_yielded():
    boxes = [[[0, 0, 9, 9]], [[0, 0, 9, 9]], [[0, 0, np.nan, 9]], [[1, 2, 3, 4]]]
    _, bad_image, bad_box, last = stream(FakeModel(), [FACE, None, FACE, FACE], boxes, errors="yield")
    assert "image 1" in str(bad_image)
    assert "image 2" in str(bad_box)
    assert last.boxes.tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize(("sets", "reason"), [(5, "more images"), (7, "more sets of boxes")])
def test_boxes_must_match_the_images_and_earlier_results_are_not_lost(sets, reason):
    results = []
    with pytest.raises(InputError, match=reason):
        results.extend(stream(FakeModel(), [FACE] * 6, [[[0, 0, 9, 9]]] * sets))
    assert len(results) == min(sets, 6)


def test_large_images_make_smaller_calls(monkeypatch, make_photos):
    monkeypatch.setattr(threads, "PIXEL_BUDGET", 2 * FACE[..., 0].size)
    make_photos("a.webp")  # Far fewer bytes than its pixels suggest.
    model = FakeModel()
    assert len(list(stream(model, ["a.webp"] * 4))) == 4
    assert model.calls == [2, 2]
