"""What every other package builds on: errors, geometry, schemes, the result type and threads."""
