"""What `gpuforest predict` can write for each picture, besides its points."""

from typing import ClassVar

from gpuforest.batch.picture import Picture
from gpuforest.drawing import draw_faces
from gpuforest.io.results.masks import png_mask, run_length_mask


class Masks:
    settings: ClassVar = {"--masks": True}
    folders = ("masks",)
    needs_masks = True

    def add_to(self, picture: Picture) -> None:
        for row, record in enumerate(picture.records):
            png = png_mask(*picture.faces.mask_window(row), *picture.image.shape[:2])
            record["mask"] = picture.add_file("masks", f"_{row}.png", png)


class RunLengthMasks:
    settings: ClassVar = {"--rle-masks": True}
    folders = ()
    needs_masks = True

    def add_to(self, picture: Picture) -> None:
        for row, record in enumerate(picture.records):
            record["segmentation"] = run_length_mask(*picture.faces.mask_window(row), *picture.image.shape[:2])


class Overlays:
    settings: ClassVar = {"--overlays": True}
    folders = ("overlays",)
    needs_masks = False

    def add_to(self, picture: Picture) -> None:
        picture.head["overlay"] = picture.add_image("overlays", draw_faces(picture.image, picture.faces))
