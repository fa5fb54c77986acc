"""Run a bundled model on a portrait, as it is and partly covered, and save the picture."""

import argparse
from pathlib import Path

from gpuforest.cli import add_device_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    parser.add_argument("--model", metavar="M", help="a bundled model's name or a model file")
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from gpuforest.cli.portraits import portraits
    from gpuforest.drawing import draw_faces
    from gpuforest.io.images import write_image
    from gpuforest.model import DEFAULT_MODEL, load

    model, photos = load(arguments.model or DEFAULT_MODEL, arguments.device), portraits()
    faces, pictures = model.predict(list(photos.values())), []
    for index, (name, photo) in enumerate(photos.items()):
        found = faces[faces.image_index == index]
        pictures.append(draw_faces(photo, found))
        summary = f"score {found.scores[0]:.2f}" if len(found) else "no face"
        if len(found) and model.has_masks:
            regions = ", ".join(f"{region} {values[0]:.2f}" for region, values in found.regions.items())
            summary += f", {found.covered[0]:.0%} covered; visibility: {regions}"
        print(f"{name}: {summary}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    write_image(arguments.output / "demo.jpg", np.hstack(pictures))
    print(f"Wrote {arguments.output / 'demo.jpg'}, using {model.backend.describe()}")
    return 0
