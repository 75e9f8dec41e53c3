# Your own images. `actune init` chose the image size for them. docs/settings.md explains every key.
name: images
datasets: [images]
methods: []  # to pretrain from scratch too, list `act`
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
  val_size: 0
  image_size: 224

# ACT and UBGEAN on the features of pretrained backbones.
adapt:
  images:
    backbones:
      - facebook/dinov2-small
      - {name: timm/resnet18.a1_in1k, size: 96, view_size: 96, supporting: true}
      - {name: google/siglip-base-patch16-224, for_names: true}  # used only where the classes' names help
    features: {view_images: 2000}
    head: {class_shares: even}
    student: null  # {} adds a small model that learns from this one

select:
  datasets: [images]
  refit: auto
tables: {}
runtime: {device: auto}

# The rest is used only by `methods`.
views:
  crop_area: [0.25, 1.0]
cache: {rounds: 0}
pretrain:
  encoder: {architecture: resnet18, stem: imagenet}
  epochs: 10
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
evaluate:
  protocols: [linear, knn]
finetune:
  objectives: []
  epochs: 10
  batch_size: 10
  lr: 1e-3
  warmup_epochs: 1
  start_from_probe: true
  bound_images: 0
overrides: []
