# The same jobs as the Snakefile's. `actune run` decides whether one is stale, so the dependencies here
# only have to be wide enough, and outputs persist so that DVC does not delete one that is current.
# A stage that gathers many jobs depends on their digests: their parent folder may also hold unplanned results.
vars:
  - code: src/actune
  - adapt: {}  # for a params.yaml without these
  - sweeps: {}
  - theory: {}

stages:
  # One stage for each folder of your own images, and none otherwise. It lets DVC see changes there.
  watch:
    foreach: ${folders}
    do:
      cmd: pipeline/actune watch ${key}
      always_changed: true
      outs:
        - pipeline/watched/${key}.txt: {cache: false}

  download:
    matrix:
      dataset: ${datasets}
    cmd: pipeline/actune run download/${item.dataset}
    deps: ["${code}", pipeline/watched]
    params: [download, folders, runtime]
    outs:
      - data/downloads/${item.dataset}: {persist: true}
      - data/digests/download/${item.dataset}

  prepare:
    matrix:
      dataset: ${datasets}
    cmd: pipeline/actune run prepare/${item.dataset}
    deps:
      - ${code}
      - pipeline/watched
      - data/downloads/${item.dataset}
    params:  # all, because DVC refuses to watch a key that is missing, as `adapt` and `theory` may be
      - params.yaml:
    outs:
      - data/prepared/${item.dataset}: {persist: true}
      - data/digests/prepare/${item.dataset}

  cache:
    matrix:
      dataset: ${datasets}
      seed: ${seeds}
    cmd: pipeline/actune run cache/${item.dataset}-s${item.seed}
    deps:
      - ${code}
      - pipeline/watched
      - data/prepared/${item.dataset}
    params: [views, cache, overrides, methods, runtime]
    outs:
      - data/pairs/${item.dataset}-s${item.seed}: {persist: true}
      - data/digests/cache/${item.dataset}-s${item.seed}

  pretrain:
    matrix:
      dataset: ${datasets}
      method: ${methods}
      seed: ${seeds}
    cmd: pipeline/actune run pretrain/${item.dataset}-${item.method}-s${item.seed}
    deps:
      - ${code}
      - pipeline/watched
      - data/prepared/${item.dataset}
      - data/pairs/${item.dataset}-s${item.seed}
    params: [data, views, cache, pretrain, recipes, overrides, runtime]
    outs:
      - results/${name}/pretrain/${item.dataset}-${item.method}-s${item.seed}: {persist: true}
      - data/digests/pretrain/${item.dataset}-${item.method}-s${item.seed}

  evaluate:
    matrix:
      dataset: ${datasets}
      method: ${methods}
      seed: ${seeds}
    cmd: pipeline/actune run evaluate/${item.dataset}-${item.method}-s${item.seed}
    deps:
      - ${code}
      - pipeline/watched
      - data/prepared/${item.dataset}
      - data/pairs/${item.dataset}-s${item.seed}
      - results/${name}/pretrain/${item.dataset}-${item.method}-s${item.seed}
    params: [evaluate, overrides, runtime]
    outs:
      - results/${name}/evaluate/${item.dataset}-${item.method}-s${item.seed}: {persist: true}
      - data/digests/evaluate/${item.dataset}-${item.method}-s${item.seed}

  finetune:
    matrix:
      dataset: ${datasets}
      method: ${methods}
      objective: ${finetune.objectives}
      seed: ${seeds}
    cmd: pipeline/actune run finetune/${item.dataset}-${item.method}-${item.objective}-s${item.seed}
    deps:
      - ${code}
      - pipeline/watched
      - data/prepared/${item.dataset}
      - results/${name}/pretrain/${item.dataset}-${item.method}-s${item.seed}
    params: [finetune, overrides, runtime]
    outs:
      - results/${name}/finetune/${item.dataset}-${item.method}-${item.objective}-s${item.seed}: {persist: true}
      - data/digests/finetune/${item.dataset}-${item.method}-${item.objective}-s${item.seed}

  features:
    foreach: ${adapt}
    do:
      cmd: pipeline/actune run features/${key}
      deps:
        - ${code}
        - pipeline/watched
        - data/prepared/${key}
        - data/digests/pretrain
      params: [adapt, methods, seeds, runtime]
      outs:
        - data/features/${key}: {persist: true}
        - data/digests/features/${key}

  adapt:
    foreach: ${adapt}
    do:
      cmd: pipeline/actune run adapt/${key}
      deps: ["${code}", data/digests/prepare, data/digests/features]
      params: [adapt, select, runtime]
      outs:
        - results/${name}/adapt/${key}: {persist: true}
        - data/digests/adapt/${key}

  student:
    matrix:
      dataset: ${select.datasets}
    cmd: pipeline/actune run student/${item.dataset}
    deps:
      - ${code}
      - pipeline/watched
      - data/digests/prepare
      - data/digests/pretrain
      - data/digests/features
      - data/digests/adapt
    params:
      - params.yaml:
    outs:
      - results/${name}/student: {persist: true}
      - data/digests/student/${item.dataset}

  # It runs the sweep's variants of the jobs above, any of whose settings may matter to it.
  sweep:
    foreach: ${sweeps}
    do:
      cmd: pipeline/actune run sweep/${key}
      deps:
        - ${code}
        - pipeline/watched
        - data/digests/download
        - data/digests/prepare
        - data/digests/cache
        - data/digests/features
        - data/digests/pretrain
        - data/digests/evaluate
        - data/digests/finetune
        - data/digests/adapt
      params:
        - params.yaml:
      outs:
        - results/${name}/sweep/${key}: {persist: true}
        - results/${name}/variants/${key}: {persist: true}
        - data/digests/sweep/${key}

  theory:
    foreach: ${theory}
    do:
      cmd: pipeline/actune run theory/${key}
      deps: ["${code}", pipeline/watched, data/digests/prepare]
      params: [theory, datasets, seeds, views, pretrain, recipes, overrides, runtime]
      outs:
        - results/${name}/theory/${key}: {persist: true}
        - data/digests/theory/${key}

  select:
    matrix:
      dataset: ${select.datasets}
    cmd: pipeline/actune run select/${item.dataset}
    deps:
      - ${code}
      - data/prepared/${item.dataset}
      - data/digests/pretrain
      - data/digests/adapt
      - data/digests/student
    params:
      - params.yaml:
    outs:
      - results/${name}/select/${item.dataset}: {persist: true}
      - data/digests/select/${item.dataset}

  export:
    matrix:
      dataset: ${select.datasets}
    cmd: pipeline/actune run export/${item.dataset}
    deps:
      - ${code}
      - data/prepared/${item.dataset}
      - results/${name}/select/${item.dataset}
    params: [runtime]
    outs:
      - results/${name}/model: {persist: true}
      - data/digests/export/${item.dataset}

  tables:
    cmd: pipeline/actune run tables
    deps: ["${code}", data/digests]
    params:
      - params.yaml:
    outs:
      - results/${name}/tables: {persist: true}

metrics:
  - results/${name}/tables/metrics.json

plots:
  - results/${name}/tables/curves:
      x: epoch
      y: loss
