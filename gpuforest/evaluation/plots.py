"""The report's charts, as SVG. Each takes the evaluations of several models on one data set."""

import io
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpuforest.evaluation import metrics
from gpuforest.evaluation.scoring import Evaluation
from gpuforest.io.datasets.shapes import mean_shape, shapes_of

_SIZE = (4.8, 3.8)
_CURVE_POINTS = 500
_CURVE_LIMIT = 1.5 * metrics.FAILURE_LIMIT
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A model's name may hold dollar signs.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gpuforest",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def charts(evaluations: Mapping[str, Evaluation]) -> list[tuple[str, bytes]]:
    """The caption and SVG of every chart that these evaluations allow."""
    colours = {name: f"C{place}" for place, name in enumerate(evaluations)}
    with_points = {name: result for name, result in evaluations.items() if len(result.face_errors)}
    with_flags = {name: points for name, result in evaluations.items() if (points := result.hidden_points)}
    figures = []
    with rc_context(_STYLE):
        if with_points:
            figures.append(("Cumulative error", _error_curves(with_points, colours)))
        if with_flags:
            figures.append(("Finding hidden points", _precision_recall(with_flags, colours)))
        figures += _point_maps(with_points)
        return [(caption, _svg(figure)) for caption, figure in figures]


def _new_chart() -> tuple[Figure, Axes]:
    figure = Figure(_SIZE, layout="constrained")
    return figure, figure.add_subplot()


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()


def _finish_curves(axes: Axes, names: list[str], corner: Literal["lower left", "lower right"]) -> None:
    axes.grid(alpha=0.3)
    # The labels are set afterwards, because a legend leaves out those that start with an underscore.
    legend = axes.legend(axes.lines[: len(names)], ["model"] * len(names), loc=corner)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text("".join(letter if letter.isprintable() else "?" for letter in name[-40:]))


def _error_curves(evaluations: Mapping[str, Evaluation], colours: Mapping[str, str]) -> Figure:
    figure, axes = _new_chart()
    limits = np.linspace(0, _CURVE_LIMIT, _CURVE_POINTS)
    for name, result in evaluations.items():
        within = np.searchsorted(np.sort(result.face_errors), limits, side="right")
        axes.plot(limits, 100 * within / len(result.face_errors), color=colours[name])
    axes.axvline(metrics.FAILURE_LIMIT, color="grey", linestyle=":")
    units = " or ".join(sorted({str(result.unit_name) for result in evaluations.values()}))
    axes.set(xlim=(0, _CURVE_LIMIT), ylim=(0, 101), xlabel=f"Error (% of {units})", ylabel="Faces within it (%)")
    _finish_curves(axes, list(evaluations), "lower right")
    return figure


def _precision_recall(points: Mapping[str, tuple[np.ndarray, np.ndarray]], colours: Mapping[str, str]) -> Figure:
    figure, axes = _new_chart()
    for name, (probability, hidden) in points.items():
        precision, recall = metrics.precision_recall_curve(probability, hidden)
        shown = np.linspace(0, len(recall) - 1, _CURVE_POINTS, dtype=int)
        axes.plot(recall[shown], precision[shown], color=colours[name])
    axes.axhline(80, color="grey", linestyle=":")
    axes.set(xlim=(0, 100), ylim=(0, 101), xlabel="Recall (%)", ylabel="Precision (%)")
    _finish_curves(axes, list(points), "lower left")
    return figure


def _point_maps(evaluations: Mapping[str, Evaluation]) -> list[tuple[str, Figure]]:
    """Each point's mean error on the data's mean face. The models share one colour scale."""
    errors = {name: metrics.face_errors(e.errors.T) for name, e in evaluations.items() if e.errors is not None}
    if not errors:
        return []
    face = mean_shape(shapes_of(next(iter(evaluations.values())).dataset.samples))
    values = np.concatenate(list(errors.values()))
    highest = values[np.isfinite(values)].max(initial=1e-3)
    figures = []
    for name, means in errors.items():
        figure, axes = _new_chart()
        area = np.clip(4500 / len(face), 12, 200)
        dots = axes.scatter(
            face.real,
            -face.imag,
            area,
            np.minimum(means, highest),
            vmin=0,
            vmax=highest,
            cmap="YlOrRd",
            edgecolors="0.3",
        )
        axes.set_aspect("equal")
        axes.margins(0.1)
        axes.set_axis_off()
        figure.colorbar(dots, label=f"% of {evaluations[name].unit_name}")
        figures.append((f"Error of each point: {name}", figure))
    return figures
