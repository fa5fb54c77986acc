"""What a model's origins allow, as far as its training record shows them."""

from collections.abc import Mapping
from typing import Any

RESEARCH_ONLY = "research_only"  # The record's key. Files of release 0.1.0 lack it.
WEIGHTS = {
    True: "Research only: these weights are, or were trained from, bundled ones that learnt from research-only data.",
    False: "The terms of your own data: these weights owe nothing to the bundled research-only ones.",
    None: "Not recorded: these weights are for research only if they are, or were trained from, bundled ones.",
}
DETECTOR = "The bundled detector, which finds its faces unless you give boxes or a detector, is for research only."


def terms_of(training: Mapping[str, Any]) -> str:
    recorded = training.get(RESEARCH_ONLY)
    return f"{WEIGHTS[recorded if isinstance(recorded, bool) else None]} {DETECTOR}"
