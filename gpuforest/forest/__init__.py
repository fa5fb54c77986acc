"""Flat trees: their layout, how they grow, and what their leaves hold."""
