"""Training `open`, which owes nothing to research-only data."""
