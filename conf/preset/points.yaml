# @package _global_
name: points
stages: [align]
