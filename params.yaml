# Minutes on two cores, and no network. docs/settings.md in the actune repository explains every key.
name: quick
datasets: [fashion-mini]
methods: [random, act]
seeds: [0]

download: {mirror: null}
folders: {}
data: {val_size: 500}

views:
  crop_area: [0.2, 1.0]
cache: {rounds: 1}

pretrain:
  encoder: {architecture: small}
  epochs: 15
  batch_size: 128
  views: 2
  lr: null  # the method's own: 3e-3 for ACT
  warmup_steps: 30
recipes:
  act:
    optimizer: muon  # these three come from the `fast` preset; the paper has adam, steps and false
    schedule: cosine
    whiten_first_layer: true
    dim: 64
    loss: {weight: 5e-3, slice_size: 128, g: batch}

evaluate:
  protocols: [linear, knn, template]
  shots: [1, 5, 10, 50]

finetune:
  objectives: [empirical, ubgean]
  labels_per_class: 100
  epochs: 20
  batch_size: 100
  lr: 3e-3
  warmup_epochs: 2
  beta: 0.3
  bound_images: 300

overrides: []
select: {datasets: []}
tables: {}
runtime: {device: auto}
