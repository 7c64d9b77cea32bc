format: 1
command: finetune
task: classifier
classes:
- a
- b
data:
- videos
samples: 6
encoder: pointcmp
preset: null
backbone: pstnet
options:
  accelerator: auto
  precision: fp32
  accumulate: 1
  compile: false
  cuda_graphs: false
  tensorboard: false
  time_limit: 0.0
  save_every: 60.0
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
  epochs: 20
  batch_size: 2
  optimizer: sgd
  lr: 0.02
  warmup: 0.2857
  weight_decay: 0.0001
  decay_all: true
  clip: null
  seed: 0
  validation: 0.2
  video: true
  model:
    width: 384
    depth: 12
    heads: 6
    mlp_ratio: 4
    patch_width: 128
    num_patches: 64
    patch_size: 32
    drop_path: 0.1
    init: exppoint
    skip_origin: false
  pstnet:
    form: msr
    channels:
    - 4
    - 4
    - 4
    - 4
    - 4
    - 4
    hidden:
    - 3
    - 3
    - 3
    - 3
    - 3
    - 3
    spatial_strides:
    - 2
    - 2
    - 1
    - 2
    - 1
    - 2
    radius: 0.5
    neighbors: 9
    norm_per_frame: true
  clips:
    frames: 8
    frame_step: 1
    step: 1
  preprocess:
    num_points: 64
    sampling: random
    normalize: dataset
    scale: 870.5151462738144
  augment:
    dropout: 0.0
    rotate: none
    scale: 1.1
    shift: 0.0
    jitter: 0.0
  unfreeze_epoch: 0
  frozen: 0.0
  blocks: null
  label_fraction: 1.0
  linear: false
  linear_penalty: 5.0
  knn: null
  control: false
  cka: false
  head:
    kind: linear
    pooling: cls
    hidden: 256
    dropout: 0.5
    smoothing: 0.1
