format: 2
command: finetune
task: segmenter
classes:
- '4'
- '5'
- '6'
data:
- tiles
samples: 6
encoder: null
preset: null
backbone: transformer
asked:
  preset: null
  encoder: null
  data_options.channels:
  - intensity
  scenes.cut: true
  scenes.points: 100
  time_limit: 0.0
  model.width: 16
  model.depth: 1
  model.heads: 2
  model.mlp_ratio: 4
  model.patch_width: 4
  model.num_patches: 8
  model.patch_size: 8
  preprocess.num_points: 64
  epochs: 1
  batch_size: 2
  precision: fp32
  accelerator: cpu
  data_options.point_labels: part
  segment.hidden: 16
  segment.queries: 16
  validation: 0.0
derived:
  scenes.radius:
    asked: null
  unfreeze_epoch:
    asked: null
measured:
  channels:
    intensity:
      mean:
      - 0.5021292021780303
      deviation:
      - 0.28359182896797064
  sizes:
  - 0.8619140386581421
  - 0.888232409954071
  up: z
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
  time_limit: 0.0
  save_every: 60
  epochs: 1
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
    balance: 0.35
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
    channels:
    - intensity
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
    cut: true
    radius: 0.8750732421875
    points: 100
  preprocess:
    num_points: 64
    sampling: random
    normalize: sphere
    scale: null
    strays: drop
  augment:
    dropout: 0.0
    rotate: z
    scale: 1.1
    stretch: plan
    mirror: true
    shift: 0.0
    jitter: 0.0
    warp: 0.0
