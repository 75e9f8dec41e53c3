# ResNet-18 on ImageNet-100 at 224 pixels, for GPUs. Views are cropped from your files as they are.
# The folder has train/<class>/ and val/<class>/, so the scores are in the table `validation`.
# ACT's paper has no such row, so this is its recipe for Tiny ImageNet. It has never been run at this size.
name: imagenet100
datasets: [imagenet100]
methods: [simclr, dino, act]
seeds: [0, 1, 2]

download: {mirror: null}
folders:
  imagenet100: {images: ~/imagenet100, test_share: 0}
data: {image_size: 224, keep_shape: true}

views: {blur: 0.5}
cache: {rounds: 0}  # a round would take 38 GB, and only the protocol `template` reads it

# The optimiser, the views and the head are each method's own.
pretrain:
  encoder: {architecture: resnet18, stem: imagenet}
  epochs: 400
recipes:
  simclr: {lr: 2e-3, dim: 128}
  act: {lr: 2e-3, dim: 128, batch_norm: per_view, loss: {weight: 5e-4, slice_size: 256}}

evaluate:
  protocols: [linear, knn, weighted_knn]
  linear_epochs: 100
  top5: true

finetune:
  objectives: []

overrides: []
select: {datasets: []}
tables: {}
runtime: {device: auto}
