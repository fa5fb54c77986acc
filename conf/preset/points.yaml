# @package _global_
name: points
stages: [align]
# A quarter of the work that `fast` gives this stage, for a few percent more error.
align:
  copies: 6
  starts: 3
  epochs: 3
