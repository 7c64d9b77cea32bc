format: 2
command: pretrain
task: pointcmp
classes: null
data:
- videos
samples: 8
encoder: null
preset: null
backbone: pstnet
asked:
  preset: null
  encoder: null
  video: true
  pointcmp.segments: 2
  pointcmp.dim: 8
  pointcmp.depth: 1
  pointcmp.heads: 2
  pointcmp.decoder_width: 8
  time_limit: 0.0
  preprocess.num_points: 64
  epochs: 1
  batch_size: 4
  precision: fp32
  accelerator: cpu
  pstnet.channels:
  - 8
  - 8
  - 8
  - 8
  - 8
  - 8
  pstnet.hidden:
  - 4
  - 4
  - 4
  - 4
  - 4
  - 4
  clips.frames: 8
  clips.step: 8
derived:
  scenes.cut:
    asked: null
measured:
  channels: {}
  sizes: null
  up: null
  val_split: false
  point_counts: []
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
  batch_size: 4
  optimizer: adam
  lr: 0.0003
  warmup: 0.025
  weight_decay: 0.0001
  decay_all: true
  clip: null
  seed: 0
  validation: null
  video: true
  backbone: pstnet
  method: pointcmp
  pointcmp:
    segments: 2
    dim: 8
    depth: 1
    heads: 2
    decoder_width: 8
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
  pstnet:
    form: msr
    channels:
    - 8
    - 8
    - 8
    - 8
    - 8
    - 8
    hidden:
    - 4
    - 4
    - 4
    - 4
    - 4
    - 4
    spatial_strides:
    - 2
    - 2
    - 1
    - 2
    - 1
    - 2
    radius: 0.3
    neighbors: 9
    norm_per_frame: true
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
    frames: 8
    frame_step: 1
    step: 8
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
    scale: 1.1
    stretch: each
    mirror: false
    shift: 0.0
    jitter: 0.0
    warp: 0.0
