# Your own images. `actune init` chose the image size, the epochs and the methods for them and for this machine.
name: images
datasets: [images]
methods: [random, act, imagenet, imagenet_act, dinov2]
seeds: [0]

download: {}
folders:
  images:
    images: .
    labels: []  # label tables; a later one adds to and corrects an earlier one
    folders_are_classes: true
    skip_unreadable: false
    test_share: 0.2
data:
  val_size: 0.2
  image_size: 128

views:
  crop_area: [0.25, 1.0]
cache: {rounds: 0}

pretrain:
  encoder: {architecture: resnet18, stem: imagenet}
  epochs: 10
  early_size: 64
  batch_size: 64
  views: 2
  dim: 32
  schedule: cosine
  warmup_steps: 30
  precision: auto
recipes:
  act:
    optimizer: muon
    lr: 1e-3
    whiten_first_layer: true
    loss: {slice_size: 64}
  imagenet: {method: pretrained, encoder: {weights: timm/resnet18.a1_in1k}}
  imagenet_act:
    method: act
    encoder: {weights: timm/resnet18.a1_in1k}
    optimizer: adam
    lr: 1e-4
    whiten_first_layer: false
  dinov2: {method: pretrained, encoder: {architecture: dinov2_small, weights: facebook/dinov2-small}}

evaluate:
  protocols: [linear, knn]

finetune:
  objectives: [augmented, ubgean, ubgean_semi]
  epochs: 10
  batch_size: 10
  lr: 1e-3
  warmup_epochs: 1
  start_from_probe: true
  bound_images: 0
  precision: auto

overrides:
  - methods: [imagenet, imagenet_act]
    finetune: {lr: 5e-5, freeze_batch_norm: true}
  - methods: [dinov2]  # a frozen probe on it costs seconds; remove `skip` to fine-tune it too
    finetune: {lr: 1e-5}
    skip: [finetune]

select:
  datasets: [images]
  refit: auto
tables: {}
runtime: {device: auto}
