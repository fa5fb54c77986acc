# @package _global_
# GlomFace as published, from the box. It needs a GPU to train in full.
name: glomface
stages: [glomface]
data:
  face_size: 200
glomface:
  size: 320
  face_size: 200
  lift: 0.1
  published: true
  standalone: false
  trunk: []
  levels: 5
  iterations: 4
  patch_channels: [32, 64, 128]
  memory: 1024
  part_widths: [1024, 512, 256, 64] # A group; a region's mix of the groups; a region; its mix before the head.
  optimiser: adam
  rate: 0.001
  max_steps: 100000
