"""A result on a GPU gives what it does on the host, and stays there."""

from dataclasses import replace

import numpy as np
import pytest

from gpuforest.backend import get_backend
from gpuforest.core.errors import InputError

OUTPUTS = {
    "head_pose": lambda faces, _: faces.head_pose,
    "openness": lambda faces, _: faces.openness["mouth"],
    "least_visibility": lambda faces, _: faces.least_visibility["mouth"],
    "arcface": lambda faces, _: faces.crop_matrices("arcface"),
    "ffhq": lambda faces, _: faces.crop_matrices("ffhq"),
    "crops": lambda faces, images: faces.crops(images, "ffhq", 40, color="bgr"),
    "aligned_masks": lambda faces, _: faces.aligned_masks(size=24),
}


def uploaded(faces, backend):
    return replace(faces, **{name: backend.upload(array) for name, array in faces._arrays().items()})


def assert_alike(on_device, expected):
    np.testing.assert_allclose(on_device.get(), expected, atol=1 if expected.dtype == np.uint8 else 1e-3, strict=True)


def test_each_output_stays_on_the_device_and_never_waits(cuda_backend, faces, photos):
    on_device, stack = uploaded(faces, cuda_backend), cuda_backend.upload(np.stack(photos))
    for name, output in OUTPUTS.items():
        if counts := getattr(cuda_backend, "counts", None):
            counts.reset()
        result = output(on_device, stack)
        assert not counts or counts.syncs == counts.bytes_to_host == 0, name
        assert_alike(result, output(faces, np.stack(photos)))
        assert len(output(on_device[:0], stack)) == 0


def test_the_others_come_to_the_host(cuda_backend, faces):
    on_device = uploaded(faces, cuda_backend)
    np.testing.assert_array_equal(on_device.covered, faces.covered)
    np.testing.assert_array_equal(on_device.whole_mask(1), faces.whole_mask(1))
    np.testing.assert_equal(on_device.to_dict(), faces.to_dict())
    assert_alike(on_device.aligned_masks(size=24, whole=True), faces.aligned_masks(size=24, whole=True))


def test_crops_are_made_where_the_images_are(cuda_backend, faces, photos):
    expected, stack = faces.crops(photos, size=24), cuda_backend.upload(np.stack(photos))
    for images in (stack, list(stack), [photos[0], *stack[1:]]):
        assert_alike(faces.crops(images, size=24), expected)
    assert_alike(faces[0].crops(stack[0], size=24), expected[:1])
    assert_alike(uploaded(faces, cuda_backend).crops(list(stack), size=24), expected)
    np.testing.assert_allclose(uploaded(faces, cuda_backend).crops(photos, size=24), expected, atol=1)


def test_too_short_a_stack_is_never_read_past_its_end(cuda_backend, faces, photos):
    short = cuda_backend.upload(np.full((1, 9, 9, 3), 7, np.uint8))
    assert (uploaded(faces, cuda_backend).crops(short, "ffhq", 16).get() == 7).all()
    with pytest.raises(InputError, match="there are 0"):
        uploaded(faces, cuda_backend).crops(short[:0])


@pytest.mark.usefixtures("emulated_backend")
def test_a_second_gpu_and_the_caller_s_own_stream_are_followed(standin_cupy, faces, photos):
    second = get_backend("cuda:1")
    on_device, stack = uploaded(faces, second), second.upload(np.stack(photos))
    for output in OUTPUTS.values():
        assert output(on_device, stack).device.id == 1
    with standin_cupy.cuda.Device(1), standin_cupy.cuda.Stream(non_blocking=True):
        crops = on_device.crops(standin_cupy.asarray(np.stack(photos)), size=24)
        assert_alike(crops.copy(), faces.crops(photos, size=24))
