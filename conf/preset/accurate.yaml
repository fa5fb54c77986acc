# @package _global_
name: accurate
stages: [locate, glomface]
data:
  face_size: 128
