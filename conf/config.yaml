# Every training setting. A preset changes some; the command line can change any: forest.trees=5
defaults:
  - gpuforest_schema
  - _self_
  - preset: fast

name: ???
seed: 0
stages: ??? # Some of locate, align, glomface, forest, context, visibility, in that order.

data:
  validation: 0.05 # Share of each data set's photos that is held out.
  withhold_masks: 0.0 # Share of the masks that training ignores.
  max_faces: 0 # Faces to take from each data set; 0 takes all.
  face_size: 96 # Larger faces are scaled down to this many pixels as they load.
  own_points: false # With --init: learn the data's points in place of the model's.
  scheme: largest # Of several data sets, learn the scheme with the most points; or first, the first set's.

augment:
  mirror: true # Needs the scheme's mirror table.
  roll: 14 # Standard deviation in degrees.
  stretch: 0.07 # Standard deviation of shear and aspect.
  occlusion: 0.5 # Probability of a pasted occluder.
  grey: 0.2
  exposure: 1.0 # Strength of gamma, gain, colour cast, uneven light and shadows.
  blur: 0.15
  low_resolution: 0.15
  noise: 0.2
  blink: 0.07 # Probability that the eyes are drawn shut, where the scheme traces their lids.
  box_shift: 0.09 # Standard deviation in face sizes.
  box_scale: 0.16 # Standard deviation of the logarithm.

align:
  face_sizes: [22, 40, 40, 72, 72] # One round for each, in pixels.
  points_read: [32, 32, 68, 68, 68] # Most points at which each round reads the image.
  share_planes: true # A round of the size of the one before reads its planes again, and the scores read the last round.
  visibility: true # The scores' network also says which points look hidden, for the visibility stage.
  point_width: 16
  width: 256
  copies: 8 # Augmented pictures of each face,
  max_examples: 57000 # up to this many in all.
  pools: 1 # Times that they are drawn anew, so that later rounds meet pictures that earlier ones have not learnt.
  starts: 4 # Boxes for each picture, drawn anew for each round.
  epochs: 7

locate:
  size: 48 # Of the crop, in pixels.
  face_size: 26
  widths: [16, 24, 48, 64] # Each halves the maps.
  hidden: 96
  optimiser: muon # Or adam.
  rate: 0.004
  batch: 64
  epochs: 60
  max_steps: 8000

glomface:
  size: 128 # Of the crop, in pixels.
  face_size: 82
  lift: 0.15 # How far the face lies below the middle of the crop, in faces.
  published: false # The paper's network and loss, which preset=glomface sets up.
  standalone: true # Guess a first shape, and give a full-size mask, the visibility and the score.
  trunk: [16, 32, 64, 128] # Widths of the shared trunk. Empty gives each point a patch of its own.
  patch_channels: [32, 64, 128] # Without a trunk.
  patch_size: 0 # In pixels. 0 is 12 on a trunk; else 42, or 46 for 29 points or fewer.
  width: 48 # Of each point's token.
  memory: 192
  part_widths: [64, 64, 48, 32] # Group, region, neighbourhood, point.
  levels: 3
  iterations: 2
  patch_attention: false # Among the four tokens of each point's patch.
  part_whole: true
  residual: true
  blend: 0.5 # Most share of the align stage's answer, on visible points where the two agree.
  optimiser: muon # Or adam.
  rate: 0.003
  batch: 32
  epochs: 200
  max_steps: 36000

# Lengths other than size and face_size are in pixels of the planes, which for `shape` are half the crop's.
forest:
  planes: shape # Or gabor, the paper's 37 channels.
  gabor_cell: 1 # Pixels of the crop to one of those channels'.
  size: 112
  face_size: 72
  box_radii: [2] # Sub-regions are squares with these radii.
  patch: 16
  label_patch: 8
  stride: 4
  trees: 6
  trees_per_site: 2 # 0 uses all trees everywhere.
  depth: 20
  min_samples: 32
  regression_depth: 2 # Regression nodes only, above this depth.
  classification_share: 0.7 # Probability of a classification node below it.
  faces_per_tree: 3500
  masked_share: 1.0 # Of those faces, where some have masks and some do not. The others teach only votes.
  patches_masked: 100
  patches_unmasked: 40
  edge_share: 0.4 # Of a masked face's patches, drawn along the mask's edge.
  face_share: 0.0 # Of the other patches, centred on visible face; the rest lie off it. 0 draws them anywhere.
  cover_share: 0.0 # Of those that lie off it, on what covers the points.
  tests: 120 # Candidates at each node,
  thresholds: 2 # each with this many thresholds,
  node_samples: 400 # scored on at most this many samples.
  fewest_tests: 120 # A node with fewer samples tries fewer tests in proportion, down to this many.
  single_share: 0.35 # Of a classification node's tests, which read one sub-region alone.
  central_share: 0.5 # Of the sub-regions, drawn near the patch's centre.
  label_pairs: 16
  label_bits: 48
  leaf_label: mean # Or medoid.
  codebook: 1024 # Label patches that the leaves share; 0 keeps each leaf's own.
  affinity: 0.125 # Lambda of eq. 4, in face sizes.
  affinity_points: 12 # Most points that regression nodes are scored on.
  votes_per_leaf: 0 # 0 gives a mask alone, from trees without regression nodes. After align, votes gain nothing.
  variance_floor: 4.0
  proximity: 0.25 # The least mean affinity of a vote. Training may choose a lower one.
  gate: 0.5 # Votes count where the mask is above this.
  relax: false # Lower the proximity threshold by the share of votes that the gate passes.
  map_size: 6 # Cells a side of each point's Hough map,
  map_shift: 2 # each 2 ** map_shift / 4 pixels wide.
  prior: 0.0 # Weigh each map by a Gaussian of up to this many times the point's spread; 0 is off.
  bandwidths: [2.0] # Each point learns which of these, in cells, finds it best.
  move: 0.0 # Share of the way that points move to their Hough modes.
  mask_prior: 0.0 # Once they move, the mask's odds are multiplied by this power of the usual mask's, laid on the points,
  mask_odds: 1.0 # and with that by this factor,
  mask_blur: 0.0 # after a blur with this deviation, in face sizes.

context:
  width: 32
  dilations: [1, 1] # One 3x3 convolution for each.
  coarse_width: 48 # Of two more at half the size, before the last of those; 0 leaves them out.
  copies: 12
  max_examples: 45000
  epochs: 6

visibility:
  method: learnt # Or share, the paper's rule.
  radius: 0.2 # Of that rule's disc, in eye distances.
  within_face: false # Leave out the part of the disc beyond the points' hull, where background is no cover.
  copies: 4
  max_examples: 12000
  epochs: 10
