# @package _global_
# The structured forest of Jia, Yang and others, on the face box. docs/forest-paper.md lists the departures.
name: paper
stages: [forest, visibility]
data:
  face_size: 125
augment:
  mirror: false
  roll: 0
  stretch: 0
  occlusion: 0
  grey: 0
  exposure: 0
  blur: 0
  low_resolution: 0
  noise: 0
  blink: 0
  box_shift: 0
  box_scale: 0
forest:
  planes: gabor
  gabor_cell: 2 # So the lengths from box_radii on are half the paper's.
  size: 144
  face_size: 125
  box_radii: [1, 2]
  patch: 12
  label_patch: 6
  stride: 2
  trees: 10
  trees_per_site: 0
  depth: 25
  min_samples: 8
  regression_depth: 7
  classification_share: 0.5
  faces_per_tree: 1200
  masked_share: 0.5
  patches_masked: 250
  patches_unmasked: 100
  edge_share: 0.0
  face_share: 0.5
  tests: 100
  thresholds: 3
  node_samples: 300
  fewest_tests: 100
  single_share: 0.0
  central_share: 0.0
  label_pairs: 256
  label_bits: 0
  leaf_label: medoid
  codebook: 0
  affinity: 0.125
  affinity_points: 10000
  votes_per_leaf: 10
  variance_floor: 1.0
  gate: 0.78
  proximity: 0.25
  relax: true
  map_size: 32
  map_shift: 3
  prior: 0.0
  bandwidths: [1.0, 1.5, 2.0, 3.0]
  move: 1.0
visibility:
  method: share
