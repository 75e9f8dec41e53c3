# Tables 1 to 4 and Figure 4 of the UBGEAN paper, at its own settings: ResNet-50 at 224 pixels, for GPUs.
# To run some rows now, name them under runtime.only, as in `only: {methods: [supervised], datasets: [dtd]}`.
name: ubgean-paper
datasets: [food101, svhn, cifar10, cifar100, dtd, pets, aircraft]
methods: [random, simsiam_imagenet, supervised]
seeds: [0, 1, 2]

download: {mirror: null}
folders: {}
data: {val_size: 0.1}  # DTD and Aircraft keep their official validation sets

views: {size: 224}
cache: {rounds: 0}  # nothing here reads cached pairs

pretrain:
  encoder: {architecture: resnet50, stem: imagenet}
recipes:
  simsiam_imagenet: {method: pretrained, encoder: {weights: simsiam}}  # licensed CC BY-NC 4.0
  supervised: {method: pretrained, encoder: {weights: torchvision/IMAGENET1K_V1}}

evaluate:
  protocols: []

finetune:
  objectives: [empirical, ubgean]
  epochs: 100  # the paper gives no count
  batch_size: 200
  optimizer: adamw
  lr: 5e-5
  weight_decay: 1e-4
  warmup_epochs: 5
  schedule: cosine
  beta: 0.3
  views: 1
  bound_draws: 20

overrides:
  - skip: [evaluate]
  - {datasets: [food101, dtd, pets, aircraft], data: {keep_shape: true}}
  - {datasets: [food101], finetune: {batch_size: 225}}
  - {datasets: [svhn], data: {val_size: 7320}, finetune: {batch_size: 256}}
  - {datasets: [dtd], finetune: {batch_size: 188}}
  - {datasets: [pets], finetune: {batch_size: 196}}
  - {methods: [random], datasets: [food101, svhn], finetune: {lr: 1e-3}}
  - {methods: [random], datasets: [cifar10, cifar100], finetune: {lr: 3e-3}}
  - {methods: [random], datasets: [dtd, pets, aircraft], skip: [pretrain]}

select: {datasets: []}
tables: {}
runtime: {device: auto}
