"""Resumable jobs of any size, on threads or a Dask cluster."""
