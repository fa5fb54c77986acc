# @package _global_
name: accurate
stages: [align, glomface, forest, context, visibility]
