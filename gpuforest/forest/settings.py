"""The structured forest's settings."""

from dataclasses import dataclass

from gpuforest.core.settings import Section, between, one_of, required

MOST_COPIES = 12  # Of a face in one tree. More add little to a small data set.


@dataclass(kw_only=True)
class ForestInference(Section):
    planes: str = one_of("gabor", "shape")
    size: int = between(16, 512)
    face_size: int = between(8, 512)
    box_radii: list[int] = between(0, 15)
    patch: int = between(4, 64)
    label_patch: int = between(1, 32)
    stride: int = between(1, 32)
    trees_per_site: int = between(0, 1000)
    affinity: float = between(0.01, 10)
    votes_per_leaf: int = between(0, 128)
    proximity: float = between(1e-3, 1)
    gate: float = between(0, 1)
    relax: bool = required()
    map_size: int = between(2, 128)
    map_shift: int = between(0, 6)
    prior: float = between(0, 100)
    move: float = between(0, 1)
    gabor_cell: int = between(1, 2, default=1)
    mask_prior: float = between(0, 4, default=0.0)
    mask_odds: float = between(0.01, 100, default=1.0)
    mask_blur: float = between(0, 1, default=0.0)

    @property
    def cell(self) -> int:
        """Pixels of the crop to one pixel of the planes, in which the forest's other lengths are given."""
        return self.gabor_cell if self.planes == "gabor" else 2

    @property
    def plane_face(self) -> float:
        return self.face_size / self.cell

    def check(self) -> None:
        if self.label_patch < self.stride:
            self.refuse("label_patch must be at least the stride, or the mask would have holes")
        if self.move and not self.votes_per_leaf:
            self.refuse("move needs votes, and votes_per_leaf is 0")
        if not 0 < len(self.box_radii) <= 3 or max(self.box_radii) >= self.patch // 2:
            self.refuse("box_radii needs one to three entries that are under half the patch")
        if self.size % 8 or self.size < 4 * self.stride:
            self.refuse("size must be a multiple of 8, and at least four strides")


@dataclass(kw_only=True)
class ForestSettings(ForestInference):
    trees: int = between(1, 1000)
    depth: int = between(1, 40)
    min_samples: int = between(1, 256)
    regression_depth: int = between(0, 40)
    classification_share: float = between(0, 1)
    faces_per_tree: int = between(1, 1_000_000)
    masked_share: float = between(0, 1)
    patches_masked: int = between(1, 10_000)
    patches_unmasked: int = between(0, 10_000)
    edge_share: float = between(0, 1)
    face_share: float = between(0, 1)
    cover_share: float = between(0, 1)
    tests: int = between(1, 4096)
    fewest_tests: int = between(1, 4096)
    thresholds: int = between(1, 64)
    single_share: float = between(0, 1)
    central_share: float = between(0, 1)
    node_samples: int = between(8, 16_384)
    label_pairs: int = between(0, 4096)
    label_bits: int = between(0, 4096)
    leaf_label: str = one_of("medoid", "mean")
    codebook: int = between(0, 65_536)
    affinity_points: int = between(1, 10_000)
    variance_floor: float = between(1e-3, 1e4)
    bandwidths: list[float] = between(0.25, 8)

    def tree_faces(self, faces: int) -> int:
        return min(self.faces_per_tree, MOST_COPIES * faces)

    def node_tests(self, samples: int) -> int:
        """The best of many tests on a few samples is mostly luck, and small nodes are most of the work."""
        return min(max(self.tests * samples // self.node_samples, self.fewest_tests), self.tests)

    def check(self) -> None:
        super().check()
        if self.label_pairs + self.label_bits == 0:
            self.refuse("label_pairs and label_bits cannot both be 0")
        if not self.bandwidths:
            self.refuse("bandwidths needs an entry")
        if self.node_samples < 2 * self.min_samples:
            self.refuse("node_samples must be at least twice min_samples")
