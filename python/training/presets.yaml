# Each preset has a section per command that it serves. "COMMAND TASK" adds to a section for one task.
# `default` lies under every run; the dataclasses in config.py lie under that.

default:
  pretrain moco:
    mask: {ratio: 0}
    augment: &four_augmentations {dropout: 0.875, rotate: any, jitter: 0.01}
  pretrain hybrid:
    augment: *four_augmentations
  finetune linear: &probe
    head: {pooling: cls+max+mean}
  finetune knn: *probe

tiny:
  pretrain:
    model: &tiny_size
      {width: 128, depth: 3, heads: 4, mlp_ratio: 2, patch_width: 32, num_patches: 32, patch_size: 32, init: short}
    augment: &mild {scale: 1.25, shift: 0.05}
    epochs: 60
    batch_size: 64
    lr: 2.0e-3
    warmup: 0.05
    decay_all: false
    decoder: {depth: 1}
  pretrain moco: &tiny_contrast
    augment: {dropout: 0, rotate: none, jitter: 0.005}
    mask: {ratio: 0.6}
    moco: {momentum: 0.99, temperature: 0.1, pooling: cls+max+mean, weight: 0.001}
    epochs: 20
    lr: 1.0e-3
  pretrain hybrid: {<<: *tiny_contrast, lr: 2.0e-3}
  finetune:
    model: *tiny_size
    augment: *mild
    epochs: 20
    lr: 2.0e-3
    warmup: 0.05
    decay_all: false
    frozen: 0.1
    head: {pooling: cls+max+mean, dropout: 0.2}

shapenet:
  pretrain:
    model: &paper_size
      {width: 384, depth: 12, heads: 6, mlp_ratio: 4, patch_width: 128, num_patches: 64, patch_size: 32}
    preprocess: &shapenet_points {num_points: 1024, sampling: random, normalize: sphere}

scanobjectnn-adapt:
  pretrain: {model: *paper_size, preprocess: *shapenet_points, epochs: 40, warmup: 0.25}

modelnet40:
  classes: modelnet40
  finetune:
    model: *paper_size
    preprocess: {num_points: 1024, sampling: first, normalize: sphere}
    augment: {dropout: 0.875}

scanobjectnn-objonly:
  classes: scanobjectnn
  finetune: &scanobjectnn
    model: &scan_size {<<: *paper_size, num_patches: 128}
    preprocess: {num_points: 2048, sampling: random, normalize: sphere}

scanobjectnn-objbg:
  classes: scanobjectnn
  finetune: {<<: *scanobjectnn, frozen: 0.6667}

scanobjectnn-hardest:
  classes: scanobjectnn
  finetune: {<<: *scanobjectnn, frozen: 0.6667}

pointmae-shapenet:
  pretrain:
    model: &pointmae_size {<<: *paper_size, init: pointmae}
    preprocess: *shapenet_points
    decay_all: false

pointmae-modelnet40:
  classes: modelnet40
  finetune: &pointmae
    model: *pointmae_size
    preprocess: {num_points: 1024, sampling: fps, normalize: sphere}
    decay_all: false
    frozen: 0
    head: {pooling: cls+max, smoothing: 0}

pointmae-scanobjectnn:
  classes: scanobjectnn
  finetune:
    <<: *pointmae
    model: {<<: *scan_size, init: pointmae}
    preprocess: {num_points: 2048, sampling: random, normalize: none}
