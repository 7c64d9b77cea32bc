format: 1
command: pretrain
task: pointcmp
classes: null
data:
- videos
samples: 8
encoder: null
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
  optimizer: adam
  lr: 0.02
  warmup: 0.025
  weight_decay: 0.0001
  decay_all: true
  clip: null
  seed: 0
  validation: null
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
  method: pointcmp
  mask:
    ratio: 0.6
    kind: random
  decoder:
    depth: 4
  moco:
    queue: 4
    momentum: 0.875
    temperature: 0.07
    dim: 128
    pooling: cls
    weight: 0.01
  pointcmp:
    segments: 2
    dim: 4
    depth: 1
    heads: 2
    decoder_width: 4
    dominant: 0.4
    mask: segments
    mask_by: similarity
    mask_ratio: 0.25
    hard_negatives: 1
    erase: principal
    erase_ratio: 0.2
    matching: chamfer
    key_pooling: max
    local_weight: 1.0
    global_weight: 1.0
    local_temperature: 0.01
    global_temperature: 0.1
