"""Figures as plain text."""

from collections.abc import Mapping

MEANINGS = {
    "nme": "mean point error, in % of the unit of error",
    "failures": "faces with a mean error over 10%",
    "auc": "area under the cumulative error curve, up to 10%",
    "nme_visible": "mean error of the points labelled visible",
    "nme_hidden": "mean error of the points labelled hidden",
    "hidden_recall80": "recall of hidden points at 80% precision",
    "hidden_precision": "precision of hidden points, at a visibility of 0.5",
    "hidden_recall": "recall of hidden points, at a visibility of 0.5",
    "hidden_auc": "area under the ROC curve of visibility",
    "hidden_ece": "expected calibration error of visibility",
    "iou": "intersection over union of the masks",
    "edge": "F1 of the masks' outlines, within 1.5% of the face size",
    "global": "pixels in the box that the mask gets right",
    "average": "mean of that share for face and for background",
}


def figure_names(rows: Mapping[str, Mapping[str, float]]) -> list[str]:
    """All the figures that any row has: the known ones in their usual order, then the others."""
    present = dict.fromkeys(name for figures in rows.values() for name in figures)
    return [name for name in MEANINGS | present if name in present]


def figure_text(figures: Mapping[str, float], name: str) -> str:
    return f"{figures[name]:.2f}" if name in figures else "-"


def format_table(rows: Mapping[str, Mapping[str, float]]) -> str:
    """A line for each named row and a column for each figure, with `-` where a row lacks it."""
    names = figure_names(rows)
    lines = [
        ["", *names],
        *([row, *(figure_text(figures, name) for name in names)] for row, figures in rows.items()),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([row.ljust(first), *map(str.rjust, cells, widths)]) for row, *cells in lines)
