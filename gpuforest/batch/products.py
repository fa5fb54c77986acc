"""What `gpuforest predict` can write for each picture, besides its points."""

from dataclasses import dataclass
from typing import Any, ClassVar

from gpuforest.batch.picture import Picture
from gpuforest.core.errors import InputError
from gpuforest.core.schemes import Scheme
from gpuforest.drawing import draw_faces
from gpuforest.faces.pose import has_head_pose
from gpuforest.io.results.masks import png_mask, run_length_mask


def require_masks(option: str, has_masks: bool) -> None:
    if not has_masks:
        raise InputError(f"{option} needs a model that gives masks, such as the default one")


def require_pose(option: str, scheme: Scheme) -> None:
    if not has_head_pose(scheme):
        raise InputError(f"{option} needs a model of iBUG's 68 points, such as the default one")


class Masks:
    settings: ClassVar = {"--masks": True}
    folders = ("masks",)

    def check(self, scheme: Scheme, has_masks: bool) -> None:
        require_masks("--masks", has_masks)

    def add_to(self, picture: Picture) -> None:
        for row, record in enumerate(picture.records):
            png = png_mask(*picture.faces.mask_window(row), *picture.image.shape[:2])
            record["mask"] = picture.add_file("masks", f"_{row}.png", png)


class RunLengthMasks:
    settings: ClassVar = {"--rle-masks": True}
    folders = ()

    def check(self, scheme: Scheme, has_masks: bool) -> None:
        require_masks("--rle-masks", has_masks)

    def add_to(self, picture: Picture) -> None:
        for row, record in enumerate(picture.records):
            record["segmentation"] = run_length_mask(*picture.faces.mask_window(row), *picture.image.shape[:2])


@dataclass(frozen=True)
class Overlays:
    axes: bool = False
    folders = ("overlays",)

    @property
    def settings(self) -> dict[str, Any]:
        return {"--overlays": True} | ({"--axes": True} if self.axes else {})

    def check(self, scheme: Scheme, has_masks: bool) -> None:
        if self.axes:
            require_pose("--axes", scheme)

    def add_to(self, picture: Picture) -> None:
        picture.head["overlay"] = picture.add_image("overlays", draw_faces(picture.image, picture.faces, self.axes))
