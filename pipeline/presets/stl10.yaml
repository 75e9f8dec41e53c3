# ResNet-18 on STL-10 at 96 pixels, for GPUs: pretraining on all 105,000 training images, and scoring with the 5,000 labels.
# ACT's paper has no such row, so this is its recipe for Tiny ImageNet. It has never been run at this size.
name: stl10
datasets: [stl10]
methods: [simclr, dino, act]
seeds: [0, 1, 2]

download: {mirror: null}
folders: {}
data: {val_size: 0}

views: {blur: 0.5}
cache: {rounds: 0}  # a round would take 6 GB, and only the protocol `template` reads it

# The optimiser, the views and the head are each method's own.
pretrain:
  encoder: {architecture: resnet18, stem: small_pooled}
  epochs: 400
recipes:
  simclr: {lr: 2e-3, dim: 128}
  act: {lr: 2e-3, dim: 128, batch_norm: per_view, loss: {weight: 5e-4, slice_size: 256}}

evaluate:
  protocols: [linear, knn]
  shots: [1, 5, 10, 50, 100]

finetune:
  objectives: []

overrides: []
select: {datasets: []}
tables: {}
runtime: {device: auto}
