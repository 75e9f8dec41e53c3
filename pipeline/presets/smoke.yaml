# The same jobs as `quick`, too small to learn anything: a check that all of it runs.
name: smoke
datasets: [fashion-mini]
methods: [random, act]
seeds: [0]

download: {mirror: null}
folders: {}
data: {train_size: 200, val_size: 40, test_size: 100}

views:
  crop_area: [0.2, 1.0]
cache: {rounds: 1}

pretrain:
  encoder: {architecture: small, width: 8}
  epochs: 2
  batch_size: 64
  views: 2
  lr: 3e-3
  hidden_dim: 64
  dim: 16
recipes:
  act:
    loss: {weight: 5e-3, slice_size: 32, g: batch}

evaluate:
  protocols: [linear, knn, template]
  linear_epochs: 20

finetune:
  objectives: [empirical, ubgean]
  epochs: 2
  batch_size: 50
  lr: 3e-3
  beta: 0.3
  bound_images: 20

overrides: []
select: {datasets: []}
tables: {}
runtime: {device: auto, threads: 1}
