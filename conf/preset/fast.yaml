# @package _global_
name: fast
stages: [align, forest, context, visibility]
