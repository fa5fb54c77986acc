"""What each bundled model asks of a GPU and of its host, counted on the stand-in for CuPy. It needs no card.

python -m bench.gpu_counts
"""

import argparse
import sys
from dataclasses import replace

import cv2

import gpuforest
from bench.common import print_table
from gpuforest.stages.files import BUNDLED
from tests.drawn_faces import drawn_batch
from tests.harness import standin

FACE_SIZES = (60, 120, 180, 600, 2000)


def counted(model: gpuforest.Model, *arguments: object) -> standin.Counts:
    standin.counts.reset()
    model.predict(*arguments)
    return replace(standin.counts)


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    sys.modules["cupy"] = standin.make_cupy()
    images, boxes = drawn_batch(2)[:2]
    models = {f"`{name}`": gpuforest.load(name, "cuda") for name in BUNDLED}

    def work(name: str, model: gpuforest.Model) -> tuple[object, ...]:
        one, two = (counted(model, *map(model.backend.upload, (images[:count], boxes[:count]))) for count in (1, 2))
        from_host = counted(model, list(images), boxes)
        return name, one.launches, from_host.launches, from_host.syncs, (two.bytes_moved - one.bytes_moved) / 1e6

    def sent(model: gpuforest.Model, size: int) -> str:
        scale = size / (boxes[0, 0, 2] - boxes[0, 0, 0])
        photo = cv2.copyMakeBorder(cv2.resize(images[0], None, fx=scale, fy=scale), *[size] * 4, cv2.BORDER_REPLICATE)
        return f"{counted(model, photo, scale * boxes[0] + size).bytes_to_device / 1e3:,.0f}"

    header = "Model", "Launches, images on the GPU", "Launches, on the host", "Waits, on the host", "MB moved a face"
    print_table(header, (work(*named) for named in models.items()))
    rows = ((name, *(sent(model, size) for size in FACE_SIZES)) for name, model in models.items())
    print_table(("kB sent for a face of", *(f"{size:,} px" for size in FACE_SIZES)), rows)


if __name__ == "__main__":
    main()
