# Four claims of ACT's theory, each with a figure and intervals over seeds. A laptop finishes it, with no network.
name: theory
datasets: [fashion-mini, digits]  # the first is the source, and each is a target
methods: []
seeds: [0, 1, 2, 3, 4]

download: {mirror: null}
folders: {}
data: {image_size: 16}

views:
  crop_area: [0.2, 1.0]
cache: {rounds: 0}

pretrain:
  encoder: {architecture: small, width: 16}
  batch_size: 128
  views: 2
  hidden_dim: 256
  dim: 32
  schedule: cosine
  warmup_steps: 30
recipes:
  act:
    loss: {weight: 5e-2}  # at the usual 5e-3, most seeds of so small a network nearly collapse

theory:
  bias: {}
  source_size: {}
  network_class: {}
  view_strength: {}

evaluate: {}
finetune: {objectives: []}
overrides: []
select: {datasets: []}
tables: {}
runtime: {device: auto, threads: 1}
