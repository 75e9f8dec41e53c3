# Both papers' questions, scaled down until a laptop's processor answers them in an hour or two.
name: cifar10-cpu
datasets: [cifar10]
methods: [random, act, act_plain, simclr, byol, wmse2, wmse4, barlow_twins, vicreg, haochen, simsiam,
  plain_split, plain_batch32, plain_split32, act_cached]
seeds: [0, 1, 2]

download: {mirror: null}
folders: {}
data: {train_size: 10000, val_size: 1000}

views:
  size: 24  # nearly halves the work
  crop_area: [0.2, 1.0]
cache: {rounds: 1}

# Every method sees 160,000 views, 512 to a step unless its name gives another batch.
pretrain:
  encoder: {architecture: small}
  epochs: 8
  batch_size: 256
  views: 2
  warmup_steps: 30
  precision: auto
recipes:
  wmse2: {method: wmse}
  wmse4: {method: wmse, views: 4, batch_size: 128, epochs: 4}
  # Set for hundreds of epochs, these three do not pass `random` in 312 steps. Changed on validation data.
  vicreg: {lr: 3e-4}
  byol: {teacher_momentum: 0.9, dim: 256, final_norm: true}
  simsiam: {optimizer: adam, lr: 1e-3, weight_decay: 1e-6, schedule: steps, dim: 256, hidden_dim: 1024, predictor_dim: 1024}
  plain_split: {method: act_plain, loss: {g: split}}
  plain_batch32: {method: act_plain, batch_size: 32}
  plain_split32: {method: act_plain, batch_size: 32, loss: {g: split}}
  act_cached: {method: act, view_source: cached}

evaluate:
  protocols: [linear, knn, template]

finetune:
  objectives: [empirical, ubgean, augmented]
  labels_per_class: 200
  epochs: 30
  batch_size: 100
  lr: 3e-3
  augmentation: {blur: 0}  # a blur meant for 224 pixels would wipe out these
  bound_images: 300
  precision: auto

overrides:
  - methods: [random, act]
    evaluate: {shots: [1, 5, 10, 50, 200]}
  - methods: [act_plain, simclr, byol, wmse2, wmse4, barlow_twins, vicreg, haochen, simsiam,
      plain_split, plain_batch32, plain_split32, act_cached]
    skip: [finetune]
  - {methods: [byol, simsiam, vicreg], seeds: [1, 2], skip: [pretrain]}  # slow to start, so no close rivals here
  - {methods: [act], seeds: [1, 2], skip: [finetune]}

select: {datasets: []}
tables:
  questions:
    - title: How does ACT rank against the baselines at equal views seen?
      pairs: [[act, random], [act, act_plain], [act, simclr], [act, byol], [act, wmse2], [act, wmse4],
        [act, barlow_twins], [act, vicreg], [act, haochen], [act, simsiam]]
    - title: Does an unbiased G help, at a small batch (32) and at a large one (256)?
      pairs: [[plain_split32, plain_batch32], [plain_split, act_plain]]
    - title: What do cached views cost?
      pairs: [[act_cached, act]]
    - title: Does UBGEAN beat `empirical`, and does it beat `augmented`?
      pairs: [[random/ubgean, random/empirical], [random/ubgean, random/augmented],
        [act/ubgean, act/empirical], [act/ubgean, act/augmented]]
runtime: {device: auto, threads: 1}
