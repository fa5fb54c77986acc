"""GlomFace's settings."""

from dataclasses import dataclass

from gpuforest.core.settings import DescentSettings, Section, between, required


@dataclass(kw_only=True)
class GlomfaceInference(Section):
    size: int = between(32, 512)
    face_size: int = between(16, 512)
    trunk: list[int] = between(4, 512)
    patch_channels: list[int] = between(4, 512)
    patch_size: int = between(0, 64)
    width: int = between(4, 1024)
    memory: int = between(4, 4096)
    part_widths: list[int] = between(4, 4096)
    levels: int = between(2, 5)
    iterations: int = between(1, 8)
    part_whole: bool = required()
    residual: bool = required()
    blend: float = between(0, 1)
    patch_attention: bool = True
    standalone: bool = False
    lift: float = between(-0.5, 0.5, default=0.1)
    published: bool = False

    def check(self) -> None:
        if self.trunk and (len(self.trunk) != 4 or self.size % 16):
            self.refuse("trunk needs four widths, and a size that is a multiple of 16")
        if not self.trunk and (len(self.patch_channels) != 3 or 0 < self.patch_size < 30):
            self.refuse("patch_channels needs three widths, and a patch_size of at least 30")
        if self.standalone and not self.trunk:
            self.refuse("standalone needs a trunk")
        if self.published and self.trunk:
            self.refuse("published reads a patch at each point, so its trunk must be empty")
        if len(self.part_widths) != 4:
            self.refuse("part_widths needs four widths: group, region, neighbourhood and point")


@dataclass(kw_only=True)
class GlomfaceSettings(DescentSettings, GlomfaceInference):
    pass
