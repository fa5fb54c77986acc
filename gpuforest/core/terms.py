"""What a model's origins allow, as far as its training record shows them."""

from collections.abc import Mapping
from typing import Any

RESEARCH_ONLY = "research_only"  # Keys of the record. Files of release 0.1.0 lack both.
OPEN_SOURCES = "open_sources"
WEIGHTS = {
    True: "Research only: these weights are, or were trained from, bundled ones that learnt from research-only data.",
    False: "The terms of your own data: these weights owe nothing to the bundled research-only ones.",
    None: "Not recorded: these weights are for research only if they are, or were trained from, bundled ones.",
}
OPEN = (
    "Commercial use is allowed, with credit to FairFace, COCO, ICT-FaceKit and MediaPipe, from which these weights "
    "learnt. Any data that you trained them on adds its own terms."
)
OWN_DETECTOR = "It carries its own detector, which learnt from those open sources alone."
DETECTOR = "The bundled detector, which finds its faces unless you give boxes or a detector, is for research only."


def terms_of(training: Mapping[str, Any], own_detector: bool) -> str:
    recorded, is_open = training.get(RESEARCH_ONLY), training.get(OPEN_SOURCES) is True
    weights = OPEN if is_open and recorded is False else WEIGHTS[recorded if isinstance(recorded, bool) else None]
    if not own_detector:
        return f"{weights} {DETECTOR}"
    return f"{weights} {OWN_DETECTOR if is_open else 'It carries its own detector, whose terms are not recorded.'}"
