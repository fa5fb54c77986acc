"""The types and limits of every setting. Their values and meanings are in `conf/`."""

from dataclasses import dataclass, field, fields
from typing import Any

from gpuforest.core.errors import InputError

FEWEST_FACES = 1000  # A smaller data set is augmented as if it had this many.


def required() -> Any:
    return field()


def between(low: float, high: float) -> Any:
    return field(metadata={"range": (low, high)})


def one_of(*choices: str) -> Any:
    return field(metadata={"choices": choices})


@dataclass
class Section:
    """Checks itself when it is built, whether from Hydra or from a model file."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            for item in value if isinstance(value, list) else [value]:
                if setting.type in (int, list[int]) and not isinstance(item, int):
                    self.refuse(f"{setting.name} must be a whole number, not {item}")
                low, high = setting.metadata.get("range", (None, None))
                if low is not None and not low <= item <= high:
                    self.refuse(f"{setting.name} must be from {low} to {high}, not {item}")
                if item not in setting.metadata.get("choices", [item]):
                    self.refuse(f"{setting.name} must be one of {', '.join(setting.metadata['choices'])}, not {item}")
        self.check()

    def check(self) -> None:
        """Limits that join several settings."""

    def refuse(self, reason: str) -> None:
        raise InputError(f"{type(self).__name__.removesuffix('Settings').lower()}.{reason}")


@dataclass
class DataSettings(Section):
    validation: float = between(0, 0.5)
    withhold_masks: float = between(0, 1)
    max_faces: int = between(0, 10_000_000)
    face_size: int = between(32, 512)


@dataclass
class AugmentSettings(Section):
    mirror: bool = required()
    roll: float = between(0, 180)
    stretch: float = between(0, 0.5)
    occlusion: float = between(0, 1)
    grey: float = between(0, 1)
    exposure: float = between(0, 2)
    blur: float = between(0, 1)
    low_resolution: float = between(0, 1)
    noise: float = between(0, 1)
    blink: float = between(0, 1)
    box_shift: float = between(0, 0.5)
    box_scale: float = between(0, 0.5)


@dataclass
class DescentSettings(Section):
    """How PyTorch trains a network."""

    optimiser: str = one_of("adam", "muon")
    rate: float = between(1e-6, 1)
    batch: int = between(2, 4096)
    epochs: float = between(0, 100_000)
    max_steps: int = between(1, 100_000_000)


@dataclass
class ExampleSettings(Section):
    """How much a network that trains without PyTorch is shown."""

    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    epochs: float = between(0.01, 1000)

    def example_count(self, faces: int) -> int:
        return min(self.copies * max(faces, FEWEST_FACES), self.max_examples)


@dataclass
class LocateSettings(DescentSettings):
    size: int = between(16, 256)
    face_size: int = between(8, 256)
    widths: list[int] = between(4, 512)
    hidden: int = between(4, 4096)

    def check(self) -> None:
        if not self.widths or self.size % 2 ** len(self.widths):
            self.refuse("widths needs an entry, and a size that can be halved once for each")


@dataclass
class GlomfaceSettings(DescentSettings):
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
    patch_attention: bool = field(default=True)
    standalone: bool = field(default=False)
    lift: float = field(default=0.1, metadata={"range": (-0.5, 0.5)})

    def check(self) -> None:
        if self.trunk and (len(self.trunk) != 4 or self.size % 16):
            self.refuse("trunk needs four widths, and a size that is a multiple of 16")
        if not self.trunk and (len(self.patch_channels) != 3 or 0 < self.patch_size < 30):
            self.refuse("patch_channels needs three widths, and a patch_size of at least 30")
        if self.standalone and not self.trunk:
            self.refuse("standalone needs a trunk")
        if len(self.part_widths) != 4:
            self.refuse("part_widths needs four widths: group, region, neighbourhood and point")


@dataclass
class AlignSettings(ExampleSettings):
    face_sizes: list[int] = between(12, 256)
    points_read: list[int] = between(3, 10_000)
    point_width: int = between(1, 256)
    width: int = between(8, 4096)
    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    starts: int = between(1, 100)
    epochs: float = between(0.01, 1000)

    def check(self) -> None:
        if not 0 < len(self.face_sizes) == len(self.points_read) <= 32:
            self.refuse("face_sizes and points_read need one entry for each of 1 to 32 rounds")


@dataclass
class ForestSettings(Section):
    planes: str = one_of("gabor", "shape")
    size: int = between(16, 512)
    face_size: int = between(8, 512)
    box_radii: list[int] = between(1, 15)
    patch: int = between(4, 64)
    label_patch: int = between(1, 32)
    stride: int = between(1, 32)
    trees: int = between(1, 1000)
    trees_per_site: int = between(0, 1000)
    depth: int = between(1, 40)
    min_samples: int = between(1, 256)
    regression_depth: int = between(0, 40)
    classification_share: float = between(0, 1)
    faces_per_tree: int = between(1, 1_000_000)
    masked_share: float = between(0, 1)
    patches_masked: int = between(1, 10_000)
    patches_unmasked: int = between(0, 10_000)
    edge_share: float = between(0, 1)
    point_share: float = between(0, 1)
    tests: int = between(1, 4096)
    thresholds: int = between(1, 64)
    single_share: float = between(0, 1)
    central_share: float = between(0, 1)
    node_samples: int = between(8, 16_384)
    label_pairs: int = between(0, 4096)
    label_bits: int = between(0, 4096)
    leaf_label: str = one_of("medoid", "mean")
    codebook: int = between(0, 65_536)
    affinity: float = between(0.01, 10)
    affinity_points: int = between(1, 10_000)
    votes_per_leaf: int = between(1, 128)
    variance_floor: float = between(1e-3, 1e4)
    proximity: float = between(1e-3, 1)
    gate: float = between(0, 1)
    relax: bool = required()
    map_size: int = between(2, 128)
    map_shift: int = between(0, 6)
    prior: float = between(0, 100)
    bandwidths: list[float] = between(0.25, 8)
    move: float = between(0, 1)

    @property
    def cell(self) -> int:
        """Pixels of the crop to one pixel of the planes, in which the forest's other lengths are given."""
        return 1 if self.planes == "gabor" else 2

    @property
    def plane_face(self) -> float:
        return self.face_size / self.cell

    def check(self) -> None:
        if self.label_patch < self.stride:
            self.refuse("label_patch must be at least the stride, or the mask would have holes")
        if self.label_pairs + self.label_bits == 0:
            self.refuse("label_pairs and label_bits cannot both be 0")
        if not self.bandwidths or not 0 < len(self.box_radii) <= 3 or max(self.box_radii) >= self.patch // 2:
            self.refuse("bandwidths needs an entry, and box_radii one to three that are under half the patch")
        if self.node_samples < 2 * self.min_samples:
            self.refuse("node_samples must be at least twice min_samples")
        if self.size % 8 or self.size < 4 * self.stride:
            self.refuse("size must be a multiple of 8, and at least four strides")


@dataclass
class ContextSettings(ExampleSettings):
    width: int = between(4, 512)
    dilations: list[int] = between(1, 16)
    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    epochs: float = between(0.01, 1000)


@dataclass
class VisibilitySettings(ExampleSettings):
    method: str = one_of("share", "learnt")
    radius: float = between(0.01, 2)
    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    epochs: float = between(0.01, 1000)


@dataclass
class Settings(Section):
    name: str
    seed: int = between(0, 2**32 - 1)
    stages: list[str] = one_of("locate", "align", "glomface", "forest", "context", "visibility")
    data: DataSettings = required()
    augment: AugmentSettings = required()
    locate: LocateSettings = required()
    align: AlignSettings = required()
    glomface: GlomfaceSettings = required()
    forest: ForestSettings = required()
    context: ContextSettings = required()
    visibility: VisibilitySettings = required()

    def check(self) -> None:
        if reason := stage_order_fault(self.stages):
            raise InputError(f"stages: {reason}")
        if "forest" in self.stages and (self.stages[0] == "forest") != (self.forest.planes == "gabor"):
            raise InputError("forest.planes must be gabor when the forest is the first stage, and shape otherwise")

    @property
    def needs_pytorch(self) -> bool:
        return any(isinstance(getattr(self, kind), DescentSettings) for kind in self.stages)

    def refuse(self, reason: str) -> None:
        raise InputError(reason)


def stage_order_fault(kinds: list[str]) -> str | None:
    """Why these stages cannot make a model, if they cannot."""
    order = ["locate", "align", "glomface", "forest", "context", "visibility"]
    if not kinds or kinds != [kind for kind in order if kind in kinds]:
        return f"expected some of {', '.join(order)}, once each and in that order; got {kinds}"
    if "locate" in kinds and kinds[1:2] not in (["align"], ["glomface"]):
        return "locate gives no points, so align or glomface must follow it"
    if ("forest" in kinds) != ("visibility" in kinds) or ("context" in kinds and "forest" not in kinds):
        return "forest and visibility go together, and context needs them"
    return None
