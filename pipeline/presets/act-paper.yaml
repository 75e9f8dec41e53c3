# Table 1 of the ACT paper, at its own settings: 1,000 epochs of ResNet-18 for each cell and seed, for GPUs.
# To run some rows now, name them under runtime.only, as in `only: {methods: [act], datasets: [cifar10]}`.
name: act-paper
datasets: [cifar10, cifar100, tiny-imagenet]
methods: [simclr, byol, wmse2, wmse4, barlow_twins, vicreg, haochen, act]
seeds: [0, 1, 2]

download: {mirror: null}
folders: {}
data: {val_size: 0}

views:
  crop_area: [0.08, 1.0]
  colour_first: true
  interpolation: bicubic
cache: {rounds: 1}

# Views, batch size and the head are each method's own; for ACT, 4 views of 256 images and 64 dimensions.
pretrain:
  encoder: {architecture: resnet18, stem: small}
  batch_norm: per_view
  epochs: 1000
  optimizer: adam
  lr: 3e-3
  weight_decay: 1e-6
  warmup_steps: 500
  schedule: steps
recipes:
  act:
    loss: {weight: 5e-3, slice_size: 128, g: batch}
  wmse2: {method: wmse, views: 2, batch_size: 512}
  wmse4: {method: wmse, views: 4, batch_size: 256}
  vicreg: {views: 4, hidden_dim: 1024, dim: 64, loss: {variance: 50}}

evaluate:
  protocols: [linear, knn, template]
  linear_epochs: 500
  shots: [1, 5, 10, 50, 100]

finetune:
  objectives: []
  epochs: 100

overrides:
  - datasets: [cifar10]
    pretrain: {encoder: {mean: [0.4914, 0.4822, 0.4465], std: [0.2023, 0.1994, 0.2010]}}
  - datasets: [cifar100]
    pretrain: {encoder: {mean: [0.5071, 0.4867, 0.4408], std: [0.2675, 0.2565, 0.2761]}}
  - datasets: [tiny-imagenet]
    pretrain: {encoder: {mean: [0.480, 0.448, 0.398], std: [0.277, 0.269, 0.282]}}
  - datasets: [cifar100, tiny-imagenet]
    methods: [haochen]
    pretrain: {views: 4}
  - datasets: [tiny-imagenet]
    methods: [wmse2]
    pretrain: {loss: {shuffles: 4}}
  - datasets: [cifar10, cifar100]
    views: {blur: 0.5}
  - datasets: [cifar100, tiny-imagenet]
    methods: [act]
    pretrain: {loss: {weight: 5e-4}}
  - datasets: [tiny-imagenet]
    pretrain: {lr: 2e-3, encoder: {stem: small_pooled}}
  - datasets: [tiny-imagenet]
    methods: [simclr, byol, vicreg, haochen]
    pretrain: {dim: 128}
  - datasets: [tiny-imagenet]
    methods: [act, wmse2, wmse4]
    pretrain: {dim: 128, loss: {slice_size: 256}}

select: {datasets: []}
tables: {}
runtime: {device: auto}
