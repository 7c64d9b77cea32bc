format: 1
command: finetune
task: classifier
classes:
- airplane
- bottle
- box
- chair
- cup
- lamp
- ring
- table
data:
- shapes
samples: 32
encoder: mae
preset: null
backbone: transformer
options:
  accelerator: auto
  precision: fp32
  accumulate: 1
  compile: false
  cuda_graphs: false
  tensorboard: false
  time_limit: null
  save_every: 60.0
  epochs: 10
  batch_size: 8
  lr: 0.01
  warmup: 0.03333333333333333
  weight_decay: 0.05
  decay_all: true
  clip: 10.0
  seed: 0
  validation: 0.0
  model:
    width: 8
    depth: 1
    heads: 2
    mlp_ratio: 1
    patch_width: 2
    num_patches: 8
    patch_size: 8
    drop_path: 0.1
    init: exppoint
    skip_origin: false
  preprocess:
    num_points: 64
    sampling: random
    normalize: sphere
    scale: null
  augment:
    dropout: 0.0
    rotate: none
    scale: 1.5
    shift: 0.2
    jitter: 0.0
  unfreeze_epoch: 8
  frozen: 0.8333333333333334
  blocks: null
  label_fraction: 1.0
  linear: false
  linear_penalty: 5.0
  knn: null
  control: false
  head:
    pooling: cls+max+mean
    hidden: 8
    dropout: 0.5
    smoothing: 0.2
