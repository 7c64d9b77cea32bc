format: 2
command: save
task: hybrid
classes: null
data:
- generated:50000
samples: 50000
encoder: null
preset: builtin
backbone: transformer
asked:
  preset: builtin
  encoder: null
derived:
  scenes.cut:
    asked: null
measured:
  channels: {}
  sizes: null
  up: z
  val_split: false
  point_counts: []
  categories: {}
options:
  accelerator: auto
  precision: auto
  accumulate: 1
  compile: false
  cuda_graphs: true
  tensorboard: false
  time_limit: null
  save_every: 60
  epochs: 14
  min_steps: 600
  repeats: 1
  batch_size: 64
  optimizer: adamw
  lr: 0.0015
  warmup: 0.065
  weight_decay: 0.05
  decay_all: false
  clip: null
  seed: 0
  validation: null
  video: false
  backbone: transformer
  method: hybrid
  mask:
    ratio: 0.6
    kind: random
  decoder:
    depth: 1
  moco:
    queue: 4096
    momentum: 0.99
    temperature: 0.1
    dim: 128
    pooling: cls+max+mean
    weight: 0.001
  model:
    width: 192
    depth: 4
    heads: 6
    mlp_ratio: 2
    patch_width: 32
    num_patches: 32
    patch_size: 32
    drop_path: 0.0
    init: short
    skip_origin: false
  data_options:
    labels: null
    skip_bad: false
    variant: null
    array: null
    bin_columns: null
    xyz_columns: null
    decimal: null
    mesh_points: 8192
    max_points: 65536
    crop_points: null
    crops_per_cloud: 1
    frame_points: 4096
    intrinsics: null
    depth_scale: 1.0
    depth_range: null
    channels: []
    point_labels: null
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
    num_points: 1024
    sampling: random
    normalize: sphere
    scale: null
    strays: drop
  augment:
    dropout: 0.0
    rotate: z
    rotated: 0.4
    scale: 1.3
    stretch: each
    mirror: true
    shift: 0.05
    jitter: 0.005
    warp: 0.0
