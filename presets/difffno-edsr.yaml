extends: parts/difffno-ablations

about:
  summary: DiffFNO at the paper's size, with the EDSR-baseline encoder. Needs --data, such as DIV2K.
  source: DiffFNO supplement, section 2
  cost: 1000 epochs of 800 patches, on a GPU
  inferred:
    epoch: One patch for each of DIV2K's 800 training pictures.
    cycles: Counted from the first epoch, so the warm-up is part of the first.
    scales: Four patches share a scale, where the supplement draws one for each.
    validation: Held out of the training pictures, since DIV2K's validation set is the paper's test set.

data:
  validation: 10

task:
  name: superres
  patch: 128
  patch_at: output
  scales:
    - {low: 1, high: 4}
  patches_per_scale: 4
  patches_per_epoch: 800
  by_difficulty: false
  mean_loss: false
  noisy_patches: 4
  noisy_side: 128

model:
  name: difffno
  encoder: edsr
  width: 64
  encoder_blocks: 16
  denoiser_width: 64
  denoiser_layers: 8
  time_frequencies: 64

train:
  epochs: 1000
  batch_size: 64
  optimizer: adam
  lr: 3.0e-4
  min_lr: 1.0e-6
  weight_decay: 1.0e-6
  warmup: 65  # 5 epochs.
  schedule: cosine
  cycles: 20  # Of 50 epochs each.
  validations: each-epoch
  patience: 50
  keep: best

variants:
  batch-16:
    train: {batch_size: 16, warmup: 250}
  batch-32:
    train: {batch_size: 32, warmup: 125}
  batch-96:
    train: {batch_size: 96, warmup: 45}
  batch-128:
    train: {batch_size: 128, warmup: 35}
  constant-rate:
    train: {schedule: constant}
  step-decay:
    about:
      inferred: {step-decay: The rate halves five times; the supplement gives no figures.}
    train: {schedule: step, cycles: 6}
