# ACT by the quickest road that we found on validation data. docs/performance.md compares it with the paper's recipe.
name: fast
datasets: [cifar10]
methods: [random, act]
seeds: [0]

download: {mirror: null}
folders: {}
data: {train_size: 10000, val_size: 2000}

views:
  size: 24
  crop_area: [0.2, 1.0]
cache: {rounds: 1}

pretrain:
  encoder: {architecture: small}
  epochs: 10
  batch_size: 128
  views: 3
  early_size: 16
  whiten_first_layer: true
  optimizer: muon
  lr: 6e-3
  schedule: cosine
  warmup_steps: 30
recipes: {}

evaluate:
  protocols: [linear, knn, template]

finetune:
  objectives: []
  epochs: 30

overrides: []
select: {datasets: []}
tables: {}
runtime: {device: auto}
