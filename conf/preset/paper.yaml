# @package _global_
# The structured forest of Jia, Yang and others, on the face box. docs/paper.md lists the departures.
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
  size: 144
  face_size: 125
  box_radii: [2, 4]
  patch: 24
  label_patch: 12
  stride: 3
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
  point_share: 0.5
  tests: 100
  thresholds: 3
  node_samples: 300
  single_share: 0.0
  central_share: 0.0
  label_pairs: 256
  label_bits: 64
  leaf_label: medoid
  codebook: 0
  affinity_points: 10000
  votes_per_leaf: 10
  variance_floor: 16.0
  gate: 0.3
  proximity: 0.33
  relax: true
  map_size: 64
  map_shift: 3
  prior: 4.5
  bandwidths: [1.5, 2.0, 3.0, 4.0, 5.0]
  move: 1.0
visibility:
  method: share
