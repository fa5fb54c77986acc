"""Runs of any size: streaming in Python, and resumable jobs on threads or a Dask cluster."""
