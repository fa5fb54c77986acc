"""The steps of a model."""
