format: 2
command: finetune
task: segmenter
classes:
- '4'
- '5'
- '6'
data:
- tiles
samples: 2
encoder: null
preset: null
backbone: transformer
asked:
  preset: null
  encoder: null
  model.width: 16
  model.depth: 1
  model.heads: 2
  model.mlp_ratio: 4
  model.patch_width: 4
  model.num_patches: 8
  model.patch_size: 8
  preprocess.num_points: 64
  epochs: 2
  batch_size: 2
  precision: fp32
  accelerator: cpu
  data_options.point_labels: part
  segment.hidden: 16
  segment.queries: 16
  validation: 0.0
derived:
  scenes.cut:
    asked: null
  unfreeze_epoch:
    asked: null
measured:
  channels: {}
  sizes: null
  up: null
  val_split: false
  point_counts:
  - 180
  - 185
  - 235
  categories: {}
options:
  accelerator: cpu
  precision: fp32
  accumulate: 1
  compile: false
  cuda_graphs: true
  tensorboard: false
  time_limit: null
  save_every: 60
  epochs: 2
  min_steps: 0
  repeats: 1
  batch_size: 2
  optimizer: adamw
  lr: 0.0005
  warmup: 0.03333333333333333
  weight_decay: 0.05
  decay_all: true
  clip: 10
  seed: 0
  validation: 0.0
  video: false
  backbone: transformer
  task: null
  unfreeze_epoch: 0
  frozen: 0.0
  blocks: null
  label_fraction: 1.0
  train_on_val: false
  linear: false
  linear_penalty: 5.0
  knn: null
  control: false
  cka: false
  segment:
    hidden: 16
    context: 2048
    queries: 16
    balance: 0.0
  model:
    width: 16
    depth: 1
    heads: 2
    mlp_ratio: 4
    patch_width: 4
    num_patches: 8
    patch_size: 8
    drop_path: 0.1
    init: exppoint
    skip_origin: false
  data_options:
    labels: null
    skip_bad: false
    variant: null
    array: null
    bin_columns: null
    xyz_columns: null
    decimal: null
    mesh_points: 0
    max_points: 65536
    crop_points: null
    crops_per_cloud: 1
    frame_points: 4096
    intrinsics: null
    depth_scale: 1.0
    depth_range: null
    channels: []
    point_labels: part
    ignore_labels: null
    up: null
    scale: null
    column_names: null
    frame_sampling: spread
  clips:
    frames: 16
    frame_step: 1
    step: 1
  scenes:
    cut: false
    radius: null
    points: 8192
  preprocess:
    num_points: 64
    sampling: random
    normalize: sphere
    scale: null
    strays: drop
  augment:
    dropout: 0.0
    rotate: none
    scale: 1.5
    stretch: each
    mirror: false
    shift: 0.2
    jitter: 0.0
    warp: 0.0
