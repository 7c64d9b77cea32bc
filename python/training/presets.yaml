# A preset's section applies if all the words of its name do, and later sections win. The words are the command;
# clouds or videos; the task's name; points, if it labels points; objects or scenes; and continued, if there is an
# encoder, or else fresh.
# `default` lies under every run, and the dataclasses' defaults lie under that.

default:
  pretrain: {method: mae, backbone: transformer}
  finetune: {backbone: transformer}
  pretrain videos:
    method: pointcmp
    backbone: pstnet
    augment: &stretch {scale: 1.1, shift: 0}
    optimizer: adam
    epochs: 200
    batch_size: 80
    lr: 3.0e-4
    warmup: 0.025
    weight_decay: 1.0e-4
  finetune videos:
    backbone: pstnet
    preprocess: {num_points: 2048}
    augment: *stretch
    optimizer: sgd
    epochs: 35
    batch_size: 24
    lr: 0.015
    warmup: 0.2857
    weight_decay: 1.0e-4
    clip: null
    frozen: 0
    head: {kind: linear, smoothing: 0.1}
  finetune points: {frozen: 0}
  scenes:
    augment: &upright {rotate: z, mirror: true, stretch: plan, scale: 1.1, shift: 0}
  finetune points scenes: {segment: {queries: 512, balance: 0.35}}

tiny:
  fresh clouds:
    model: &tiny_size
      {width: 128, depth: 3, heads: 4, mlp_ratio: 2, patch_width: 32, num_patches: 32, patch_size: 32, init: short}
  pretrain clouds: &tiny_pretraining
    augment: &mild {scale: 1.25, shift: 0.05}
    epochs: 60
    min_steps: 600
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
  finetune clouds: &tiny_finetuning
    augment: *mild
    epochs: 20
    min_steps: 400
    lr: 2.0e-3
    warmup: 0.05
    decay_all: false
    frozen: 0.1
    head: {pooling: cls+max+mean, dropout: 0.2}
  finetune points: &tiny_points {epochs: 40, batch_size: 16, lr: 3.0e-3, min_steps: 1000, frozen: 0}
  scenes: {augment: *upright}
  finetune points scenes: &tiny_scenes {epochs: 20, batch_size: 8, lr: 4.0e-3, min_steps: 12000}
  pretrain videos:
    <<: &tiny_video
      pstnet:
        channels: [32, 64, 64, 128, 256, 1024]
        hidden: [16, 32, 32, 64, 128, 512]
        norm_per_frame: false
        radius: 0.2
      preprocess: {num_points: 256}
      data_options: {frame_points: 1024}
      clips: {step: 2}
      optimizer: adamw
      min_steps: 400
      batch_size: 32
      lr: 2.0e-3
      warmup: 0.05
      weight_decay: 0.05
      decay_all: false
    epochs: 15
    augment: {warp: 0.15}
    pointcmp:
      dim: 128
      depth: 1
      heads: 4
      decoder_width: 64
      matching: none
      local_weight: 0.3
      global_weight: 0.3
      view_weight: 1
      local_temperature: 0.1
  finetune videos: {<<: *tiny_video, epochs: 50, augment: {warp: 0.1}}

builtin:
  fresh clouds:
    model: {<<: *tiny_size, width: 192, depth: 4, heads: 6, drop_path: 0}
  pretrain clouds: {<<: *tiny_pretraining, method: hybrid}
  pretrain moco: *tiny_contrast
  pretrain hybrid: *tiny_contrast
  pretrain clouds fresh:
    augment: {rotate: z, rotated: 0.4, mirror: true, scale: 1.3}
    epochs: 14
    lr: 1.5e-3
    warmup: 0.065
  pretrain clouds continued: {augment: {rotate: auto}, epochs: 10, min_steps: 200, lr: 3.0e-4}
  finetune clouds: {<<: *tiny_finetuning, augment: {<<: *mild, rotate: auto}, epochs: 14, lr: 7.0e-4}
  finetune linear: {linear_penalty: 10}
  finetune points: {<<: *tiny_points, min_steps: 500, lr: 2.0e-3}
  scenes: {augment: {<<: *upright, rotated: 1}}
  finetune points scenes: {<<: *tiny_scenes, lr: 2.0e-3}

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

pointmae-shapenetpart:
  finetune:
    task: pointmae_segmenter
    model: {<<: *scan_size, init: pointmae}
    preprocess: {num_points: 2048, sampling: random, normalize: sphere}
    augment: {scale: 1.25, stretch: alike, shift: 0.1}
    segment: {context: 2048, queries: 2048}
    train_on_val: true
    batch_size: 16
    lr: 2.0e-4
    decay_all: false

pointcmp-msr:
  pretrain pointcmp: &released_decoder {pointcmp: {matching: detached}}
  pretrain: &msr
    video: true
    preprocess: {num_points: 1024, normalize: dataset, scale: 300}
    pstnet: {radius: 0.3}
    clips: {frame_step: 1, step: 1}
  finetune: &msr_labels {<<: *msr, preprocess: {num_points: 2048, normalize: dataset, scale: 300}}

pointcmp-ntu:
  pretrain pointcmp: *released_decoder
  pretrain: &ntu
    video: true
    preprocess: {num_points: 1024, normalize: dataset, scale: 655.35}
    pstnet: {radius: 0.1}
    clips: {frame_step: 2, step: 2}
  finetune: &ntu_labels
    <<: *ntu
    preprocess: {num_points: 2048, normalize: dataset, scale: 655.35}
    epochs: 50
    warmup: 0.2
    label_fraction: 0.5

pointcmp-transfer-msr:
  finetune: {<<: *msr_labels, head: {kind: mlp}}

pointcmp-transfer-nvgesture:
  finetune: &gestures
    video: true
    preprocess: {num_points: 512, normalize: sphere, scale: null}
    pstnet: {radius: 0.3}
    clips: {frames: 32, frame_step: 2, step: 4}
    head: {kind: mlp}
    epochs: 100
    batch_size: 16
    lr: 0.01
    warmup: 0.1

pointcmp-transfer-shrec:
  finetune: {<<: *gestures, preprocess: {num_points: 256, normalize: sphere, scale: null}}

pstnet-ntu:
  finetune:
    <<: *ntu_labels
    pstnet: {form: ntu, radius: 0.1}
    clips: {frames: 23, frame_step: 2, step: 2}
    label_fraction: 1
    epochs: 20
    batch_size: 16
    lr: 0.01
    warmup: 0.5
