# @package _global_
# GlomFace at the size of its paper, from the box. It needs a GPU to train in full.
name: glomface
stages: [glomface]
data:
  face_size: 200
glomface:
  size: 320
  face_size: 200
  lift: 0.1
  standalone: false
  trunk: []
  levels: 5
  iterations: 4
  patch_attention: true
  width: 512
  memory: 1024
  part_widths: [1024, 512, 256, 64]
  optimiser: adam
  rate: 0.001
  max_steps: 100000
