extends: parts/difffno-ablations

about:
  summary: The bundled upscaler, a compact DiffFNO that undoes damage. Needs --data, a folder of pictures.
  source: fnotool's recipe
  cost: 35 core-minutes

data:
  validation: 12

task:
  name: superres
  patch: 32
  scales:
    - {low: 1, high: 1, share: 0.06}
    - {low: 1, high: 4, share: 0.32}
    - {low: 4, high: 4, share: 0.54}
    - {low: 4, high: 8, share: 0.08}
  reductions: [0.83, 0.67, 0.5]
  damage: {patches: 4, restored: 2}
  loss: log-rms

model:
  name: difffno
  encoder: restoring
  width: 64
  encoder_blocks: 8
  input_layers: 1
  input_width: 32
  denoiser: few-step
  denoiser_width: 64
  denoiser_blocks: 2

train:
  epochs: 6
  batch_size: 16
  optimizer: soap
  lr: 2.0e-3
  init_factor: 0.1  # Fine-tuning at the full rate would first undo what the model knows.
  weight_decay: 0.02
  schedule: polynomial
  warmup: 50
  clip: 1

variants:
  # Stages, each of which starts from a trained model by --init.
  estimator:  # The damage estimate alone, which then sees four times as many pictures in a minute.
    about: {cost: 7 core-minutes}
    task: {mean_loss: false, damage: {restored: 1}}
    train: {minutes: 7, clock: cpu, lr: 1.5e-3, init_factor: 1, min_lr: 1.0e-4, warmup: 20, weight_decay: 0.01,
            seed: 5, validations: 1}
  long:  # For training the bundled weights further. `finish` and `sampler` must follow.
    about: {cost: 4 core-hours}
    train: {minutes: 240, clock: cpu, lr: 7.0e-4, init_factor: 1, min_lr: 4.0e-5, seed: 10, validations: 12}
  finish:  # With more patches the estimate is nearer a whole picture's, so the model learns to trust it more.
    about: {cost: 16 core-minutes}
    task: {damage: {patches: 6}}
    train: {minutes: 16, clock: cpu, lr: 2.5e-4, init_factor: 1, warmup: 20, seed: 3, validations: 1}
  sampler:  # It leaves the one-step prediction as it is.
    about: {cost: 9 core-minutes}
    task:
      patch: 20
      scales:
        - {low: 2, high: 4, share: 0.25}
        - {low: 4, high: 4, share: 0.7}
        - {low: 4, high: 6, share: 0.05}
      damage: {clean: 0.55, kept_noise: 0, patches: 3, restored: 1}
      loss: rms
      mean_loss: false
      feature_networks: [resnet18.safetensors]  # model.safetensors of timm/resnet18.a1_in1k, in the current folder.
      feature_weight: 2
    train: {minutes: 9, clock: cpu, batch_size: 8, lr: 2.0e-3, init_factor: 1, warmup: 20, seed: 4, validations: 1}
  quick:  # The size and budget at which the ablations are compared, on bicubic reductions.
    about: {summary: A small DiffFNO for comparing ablations. Needs --data., cost: 10 core-minutes}
    task:
      scales:
        - {low: 1, high: 4, share: 0.5}
        - {low: 4, high: 4, share: 0.38}
        - {low: 4, high: 8, share: 0.12}
      damage: null
      jpeg_share: 0.1
      loss: l1
    model:
      encoder: edsr
      width: 32
      encoder_blocks: 4
      input_width: null
      denoiser: score
      denoiser_width: 16
      denoiser_layers: 1
      denoiser_blocks: 0
      time_frequencies: 16
    train: {minutes: 10, clock: cpu, lr: 3.0e-3, weight_decay: 0.05, validations: 1}
