"""Draw the manual's numbered diagram of the 68 points, from the 3D face.

python -m bench.diagram DATA [-o docs/points.png]
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from bench.common import ROOT, data_parser
from gpuforest.core.schemes import IBUG68

OPEN_LINES = (range(17), range(17, 22), range(22, 27), range(27, 31), range(31, 36))
LOOPS = (range(36, 42), range(42, 48), range(48, 60), range(60, 68))
EXPRESSION = {"jawOpen": 0.4, "eyeWide_L": 1.0, "eyeWide_R": 1.0, "mouthStretch_L": 0.5, "mouthStretch_R": 0.5}
COLOURS = {"left_eye": "#0072b2", "right_eye": "#009e73", "nose": "#b8860b", "mouth": "#d55e00", "jaw": "#8b5fbf"}
NO_REGION = "#666666"


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "docs/points.png")
    arguments = parser.parse_args()
    with np.load(arguments.data / "face3d/ict68.npz") as face:
        weights = [EXPRESSION.get(name, 0) for name in face["expression_names"]]  # Parts the lips and the lids.
        points = (face["mean"] + np.tensordot(weights, face["expression"], 1))[:, :2]
    points[[48, 54], 0] *= 1.12  # Clear of the inner corners.

    figure = Figure(figsize=(8.4, 8.4), dpi=100, layout="tight")
    axes = figure.subplots()
    for line in (*OPEN_LINES, *([*loop, loop[0]] for loop in LOOPS)):
        axes.plot(*points[list(line)].T, color="#bbbbbb", zorder=1)
    region_of = {row: name for name, rows in IBUG68.regions.items() for row in rows}
    axes.scatter(*points.T, 330, [COLOURS.get(region_of.get(row), NO_REGION) for row in range(len(points))], zorder=2)
    for row, point in enumerate(points):
        axes.text(*point, str(row), color="white", size=9, weight="bold", ha="center", va="center_baseline")
    for name, rows in IBUG68.regions.items():
        axes.scatter([], [], 80, COLOURS[name], label=f"{name}: {min(rows)} to {max(rows)}")
    axes.legend(loc="lower left", frameon=False, borderaxespad=0)
    axes.set_aspect("equal")
    axes.axis("off")
    figure.savefig(arguments.output, metadata={"Software": None})


if __name__ == "__main__":
    main()
