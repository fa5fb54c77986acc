# @package _global_
# The structured forest of Jia, Yang and others, on the face box. docs/papers/forest.md lists the departures.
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
  box_radii: [1, 3]
  patch: 24
  label_patch: 6
  stride: 2
  trees: 10
  trees_per_site: 0
  depth: 25
  min_samples: 4 # A node of under 8 is not split.
  regression_depth: 7
  classification_share: 0.5
  faces_per_tree: 1200
  masked_share: 0.5
  patches_masked: 250
  patches_unmasked: 300
  edge_share: 0.0
  face_share: 0.4
  cover_share: 0.667
  tests: 300
  thresholds: 2
  node_samples: 600
  fewest_tests: 50
  single_share: 0.6
  central_share: 0.5
  label_pairs: 32
  label_bits: 64
  leaf_label: medoid
  codebook: 0
  affinity: 0.125
  affinity_points: 10000
  votes_per_leaf: 10
  variance_floor: 4.0
  gate: 0.3
  proximity: 0.33
  relax: true
  map_size: 32
  map_shift: 3
  prior: 6.0
  bandwidths: [1.25, 1.75, 2.5]
  move: 1.0
  mask_prior: 0.3
  mask_odds: 0.8
  mask_blur: 0.04
visibility:
  method: share
  within_face: true
