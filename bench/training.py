"""Training beside dlib's trainer, and how training's cost grows with the data.

python -m bench.training DATA few|points|growth [--peers PYTHON] [--no-dlib]

few      300 LFW faces: `fast` against dlib
points   300-W: `points` against dlib with mirrored faces, which takes dlib half an hour
growth   `fast` on 3,000 and 30,000 faces
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

import gpuforest
from bench.common import GPUFOREST, PEERS, add_peers_argument, cost_of, data_parser, peers_python, print_table
from gpuforest.core.schemes import Scheme
from gpuforest.evaluation.metrics import face_errors, point_errors
from gpuforest.io.datasets import Sample, read_dataset
from gpuforest.io.images import read_image, write_image

COSTS = ("Seconds", "CPU seconds", "Peak GB")


def resized_coco(source: Path, count: int, target: Path) -> Path:
    """The first `count` faces, going round again with the photos under new ids where there are fewer."""
    coco = json.loads(source.read_text())
    photos = {image["id"]: image for image in coco["images"]}
    faces = [coco["annotations"][number % len(coco["annotations"])] for number in range(count)]
    coco["images"] = [
        photos[face["image_id"]]
        | {"id": number, "file_name": str(source.parent.resolve() / photos[face["image_id"]]["file_name"])}
        for number, face in enumerate(faces)
    ]
    coco["annotations"] = [face | {"id": number, "image_id": number} for number, face in enumerate(faces)]
    target.write_text(json.dumps(coco))
    return target


def dlib_xml(samples: list[Sample], path: Path) -> Path:
    images = ElementTree.SubElement(root := ElementTree.Element("dataset"), "images")
    for sample in samples:
        sides = map(str, np.rint([*sample.box[:2], *sample.box[2:] - sample.box[:2]]).astype(int))
        image = ElementTree.SubElement(images, "image", file=str(sample.image.resolve()))
        box = ElementTree.SubElement(image, "box", dict(zip(("left", "top", "width", "height"), sides, strict=True)))
        for number, (x, y) in enumerate(np.rint(sample.points).astype(int)):
            ElementTree.SubElement(box, "part", name=f"{number:02d}", x=str(x), y=str(y))
    ElementTree.ElementTree(root).write(path)
    return path


def mirrored(sample: Sample, scheme: Scheme, path: Path) -> Sample:
    photo = read_image(sample.image)
    write_image(path, np.ascontiguousarray(photo[:, ::-1]))
    last = photo.shape[1] - 1
    box, points = sample.box[[2, 1, 0, 3]] * [-1, 1, -1, 1] + [last, 0, last, 0], sample.points * [-1, 1] + [last, 0]
    return replace(sample, image=path, box=box, points=points[list(scheme.mirror)])


def costs(*command: object) -> tuple[str, ...]:
    cost = cost_of(*command)
    return f"{cost.seconds:,.0f}", f"{cost.cpu_seconds:,.0f}", f"{cost.megabytes / 1000:.1f}"


def contest(arguments, scratch: Path, training: Path, tests: list[str], preset: str):
    dataset = read_dataset(training)
    samples = [sample for test in tests for sample in read_dataset(arguments.data / test).samples]
    truth, boxes = np.array([sample.points for sample in samples]), np.array([sample.box for sample in samples])

    def error(points: np.ndarray) -> float:
        return float(face_errors(point_errors(points, truth, dataset.scheme.unit_lengths(truth, boxes))).mean())

    model = scratch / "model.npz"
    spent = costs(*GPUFOREST, "train", "--data", training, "-o", model, "--device", arguments.device, *preset.split())
    faces = gpuforest.load(model, arguments.device).predict([sample.image for sample in samples], boxes[:, None])
    yield f"`{preset}`", error(faces.points), *spent
    if not arguments.no_dlib:
        flipped = [mirrored(sample, dataset.scheme, scratch / f"{n}.png") for n, sample in enumerate(dataset.samples)]
        files = dlib_xml(dataset.samples + flipped, scratch / "train.xml"), dlib_xml(samples, scratch / "test.xml")
        spent = costs(
            peers_python(arguments.peers),
            PEERS,
            "train",
            *files,
            scratch / "points.npy",
            "num_threads=2",
        )
        yield "dlib's defaults, mirrored faces", error(np.load(scratch / "points.npy")), *spent


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("which", choices=["few", "points", "growth"])
    parser.add_argument("--no-dlib", action="store_true")
    add_peers_argument(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, lfw = Path(folder), arguments.data / "lfw/train.json"
        if arguments.which == "few":
            rows = contest(
                arguments, scratch, resized_coco(lfw, 300, scratch / "300.json"), ["lfw/test.json"], "preset=fast"
            )
            print_table(("On 300 LFW faces", "Error", *COSTS), rows)
        elif arguments.which == "points":
            tests = ["300w/common.json", "300w/challenging.json"]
            rows = contest(arguments, scratch, arguments.data / "300w/train.json", tests, "preset=points")
            print_table(("On 300-W", "Error", *COSTS), rows)
        else:
            train = (*GPUFOREST, "train", "preset=fast", "--device", arguments.device, "--data")
            files = {
                count: resized_coco(arguments.data / "300w/train.json", count, scratch / f"{count}.json")
                for count in (3_000, 30_000)
            }
            rows = (
                (f"{count:,}", *costs(*train, path, "-o", path.with_suffix(".npz"))) for count, path in files.items()
            )
            print_table(("Faces", *COSTS), rows)


if __name__ == "__main__":
    main()
