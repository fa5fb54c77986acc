"""Retrain the bundled models: python -m gpuforest.training.bundle DATA [points] [fast] [accurate] [detector]

DATA holds 300w, merlrav, cofw, lfw and scenes, each with its train.json, and occluders.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuforest.model import SAME_BOX
from gpuforest.stages.files import BUNDLED, PRETRAINED, read_stages, write_stages
from gpuforest.training.config import compose_settings
from gpuforest.training.detector import train_detector
from gpuforest.training.job import Job
from gpuforest.training.run import Sources, clear_checkpoints, prepare_job
from gpuforest.training.stages import train_stage

DATA_SETS = ("300w", "merlrav", "cofw", "lfw", "scenes")
# Each file's stages, and the files whose stages run before them while they train.
PARTS = {
    "align": (("align",), ()),
    "forest": (("forest",), ("align",)),
    "fast": (("context", "visibility"), ("align", "forest")),
    "glomface": (("glomface",), ("align",)),
    "accurate": (("context", "visibility"), ("align", "glomface", "forest")),
}


def retrain(data: Path, names: list[str], output: Path, device: str, overrides: list[str]) -> None:
    settings = compose_settings([f"preset={'accurate' if 'accurate' in names else 'fast'}", *overrides])
    sources = Sources([data / name / "train.json" for name in DATA_SETS], data / "occluders", device=device)
    whole = prepare_job(sources, settings, output / "bundle.checkpoints")
    trained: dict[str, list[Any]] = {}

    def job_for(part: str, before: tuple[str, ...]) -> Job:
        (whole.folder / part).mkdir(exist_ok=True)
        return replace(whole, folder=whole.folder / part, stages=[stage for name in before for stage in trained[name]])

    with whole.backend.active():
        for part, (kinds, before) in PARTS.items():
            if any(part in BUNDLED.get(name, ()) for name in names):
                job = job_for(part, before)
                trained[part] = [train_stage(job, kind, getattr(settings, kind)) for kind in kinds]
        if "detector" in names:
            trained_align: list[Any] = trained.get("align") or read_stages(PRETRAINED / "align.npz", whole.backend)[0]
            train_detector(job_for("detector", ()), trained_align[0], output / "detector.npz")
    for part, stages in trained.items():
        write_stages(output / f"{part}.npz", stages, SAME_BOX, {"seed": settings.seed, "data": DATA_SETS})
    clear_checkpoints(whole)


def main() -> None:
    every = [*BUNDLED, "detector"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("words", nargs="*", metavar="NAME|KEY=VALUE", help="models (default: all), and Hydra overrides")
    parser.add_argument("-o", "--output", type=Path, default=PRETRAINED, help="default: the package's own folder")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_intermixed_args()
    names = [word for word in arguments.words if "=" not in word] or every
    if unknown := set(names) - set(every):
        parser.error(f"unknown model {unknown.pop()}; expected {', '.join(every)}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gpuforest").setLevel(logging.INFO)
    retrain(
        arguments.data, names, arguments.output, arguments.device, [word for word in arguments.words if "=" in word]
    )


if __name__ == "__main__":
    main()
