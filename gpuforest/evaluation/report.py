"""Writing evaluations as JSON, and as one HTML page that needs no other file."""

import base64
import io
import json
import math
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image

from gpuforest.evaluation import metrics
from gpuforest.evaluation.plots import charts
from gpuforest.evaluation.scoring import Evaluation
from gpuforest.evaluation.table import MEANINGS, figure_names, figure_text
from gpuforest.io.atomic import atomic_write
from gpuforest.io.images import read_image
from gpuforest.tiles import face_tile

Results = Mapping[str, Mapping[str, Evaluation]]
"""By the name of the data, and then by the name of the model."""

_TILE = 200
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>gpuforest evaluation</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; }
main { max-width: 80rem; margin: 0 auto; padding: 0 1rem 2rem; }
h2 { margin-top: 2rem; border-bottom: 2px solid #d5dae1; }
h2, h3, p, figcaption { overflow-wrap: anywhere; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .8rem; border-bottom: 1px solid #e4e8ed; text-align: right; }
th:first-child, .meaning { text-align: left; }
.meaning, p, figcaption { color: #4d5868; }
.charts, .faces { display: grid; gap: 1rem; margin: 1.2rem 0; }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 22rem), 1fr)); }
.faces { grid-template-columns: repeat(auto-fill, minmax(min(100%, 23rem), 1fr)); font-size: 13px; }
figure { margin: 0; }
img { display: block; width: 100%; }
.charts figcaption { font-weight: 600; color: inherit; }
</style>
<main>
<h1>gpuforest evaluation</h1>
<p>Each model starts from the data's own boxes. All figures are percentages.</p>"""


def write_report(results: Results, folder: Path) -> list[Path]:
    """Write `evaluation.json` and `report.html` into the folder, and give their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / "evaluation.json", folder / "report.html"]
    for path, render in zip(paths, (_json, _html), strict=True):
        with atomic_write(path) as file:
            file.write(render(results).encode(errors="replace"))
    return paths


def describe(evaluations: Mapping[str, Evaluation]) -> str:
    """A sentence or two on what was scored, and in which unit."""
    total = len(next(iter(evaluations.values())).dataset.samples)
    notes: dict[str, list[str]] = {}
    for name, result in evaluations.items():
        note = f"errors are in % of the {result.unit_name}"
        if result.unit_name is None:
            note = "other points than the data's, so only masks are scored"
        elif left_out := total - len(result.face_errors):
            note += f", which {left_out} of the faces lack; they have no error"
        notes.setdefault(note, []).append(name)
    parts = [note if len(notes) == 1 else f"{', '.join(names)}: {note}" for note, names in notes.items()]
    return f"{total} {'face' if total == 1 else 'faces'}; {'; '.join(parts)}."


def _json(results: Results) -> str:
    entries = [
        {
            "data": str(result.dataset.path),
            "model": model,
            "faces": len(result.dataset.samples),
            "unit": result.unit_name,
            "figures": {name: value if math.isfinite(value) else None for name, value in result.figures.items()},
        }
        for evaluations in results.values()
        for model, result in evaluations.items()
    ]
    return json.dumps(entries, indent=2) + "\n"


def _html(results: Results) -> str:
    lines = [_HEAD]
    for name, evaluations in results.items():
        lines += [f"<h2>{escape(name)}</h2>", f"<p>{escape(describe(evaluations))}</p>", *_table(evaluations)]
        lines.append('<div class="charts">')
        for caption, svg in charts(evaluations):
            picture = _picture(svg, "svg+xml", caption)
            lines.append(f"<figure><figcaption>{escape(caption)}</figcaption>{picture}</figure>")
        lines.append("</div>")
        for model, result in evaluations.items():
            lines += _worst_faces(model, result)
    return "\n".join([*lines, "</main>\n</html>\n"])


def _table(evaluations: Mapping[str, Evaluation]) -> Iterator[str]:
    rows = {model: result.figures for model, result in evaluations.items()}
    models = "".join(f"<th>{escape(model)}</th>" for model in rows)
    yield f'<div class="scroll"><table><tr><th>Figure</th>{models}<th class="meaning">Meaning</th></tr>'
    for name in figure_names(rows):
        cells = "".join(f"<td>{figure_text(figures, name)}</td>" for figures in rows.values())
        yield f'<tr><th>{name}</th>{cells}<td class="meaning">{MEANINGS[name]}</td></tr>'
    yield "</table></div>"


def _picture(contents: bytes, kind: str, description: str) -> str:
    encoded = base64.b64encode(contents).decode()
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{encoded}">'


def _worst_faces(model: str, result: Evaluation) -> Iterator[str]:
    yield f"<h3>Worst faces: {escape(model)}</h3>"
    yield "<p>Left: predicted. Right: labelled. Crosses are hidden points, and the tint is visible face.</p>"
    yield '<div class="faces">'
    for place, row in enumerate(result.worst_rows):
        scores = [] if np.isnan(result.ious[row]) else [f"IoU {result.ious[row]:.1f}"]
        if result.errors is not None:
            scores.insert(0, f"error {metrics.face_errors(result.errors[row, None])[0]:.1f}")
        name = result.dataset.samples[row].image.name
        picture = _picture(_side_by_side(result, place), "jpeg", name)
        yield f"<figure>{picture}<figcaption><b>{', '.join(scores)}</b> {escape(name)}</figcaption></figure>"
    yield "</div>"


def _side_by_side(result: Evaluation, place: int) -> bytes:
    sample, faces = result.dataset.samples[result.worst_rows[place]], result.worst
    image = read_image(sample.image)
    hidden = None if faces.visibility is None else faces.visibility[place] < 0.5
    guess = None if faces.crop_masks is None else faces.mask(place) > 0.5
    truth = None if sample.read_mask is None else sample.read_mask(*image.shape[:2])
    predicted = face_tile(image, sample.box, faces.points[place], hidden, guess, _TILE)
    labelled = face_tile(image, sample.box, sample.points, sample.hidden, truth, _TILE)
    file = io.BytesIO()
    Image.fromarray(np.hstack([predicted, labelled])).save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
