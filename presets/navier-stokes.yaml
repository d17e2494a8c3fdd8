extends: parts/vorticity

about:
  summary: The bundled Navier-Stokes surrogate at viscosity 1e-3.
  cost: 25 core-minutes

data:
  pde: {viscosity: 1.0e-3, frames: 50}
  train_with: {family: rich}
  samples: 620
  validation: 16
  test_samples: 100
  minutes: 3

task:
  horizon: 40
  stages:  # All flows come to look alike, so the first frames of a run have the most to teach.
    - {begin: 0, grid: 32, early: 2.5, noise: 0.05, batch_size: 4}
    - {begin: 0.1, grid: 32, early: 2, noise: 0.02, batch_size: 8}
    - {begin: 0.5, grid: 32, early: 1.5, noise: 0.005}

model:
  width: 20
  depth: 4
  modes: 12
  transport: 16
  substeps: 2

train:
  minutes: 25
  batch_size: 12
  lr: 1.5e-2
  power: 2

variants:
  finish:  # The second stage, from --init. The noise that keeps a young model stable blurs the finest modes.
    about: {cost: 15 core-minutes}
    task:
      stages:
        - {begin: 0, grid: 32, early: 1.2, noise: 0.001}
    train: {minutes: 15, lr: 2.0e-3, seed: 1, validations: 3}
  # Each of the rest changes one ingredient.
  adam:
    train: {optimizer: adam, lr: 1.0e-2}
  free-weights:
    model: {weights: symmetric}
    train: {lr: 7.0e-3}
  no-transport:
    model: {transport: null, modes: 16}
  no-substeps:
    model: {substeps: 1}
  no-noise:
    task:
      stages:
        - {begin: 0, grid: 32, batch_size: 4}
        - {begin: 0.3, grid: 32, batch_size: 8}
        - {begin: 0.7, grid: 32}
  full-grid:
    task:
      stages:
        - {begin: 0, noise: 0.05, batch_size: 4}
        - {begin: 0.3, noise: 0.02, batch_size: 8}
        - {begin: 0.7, noise: 0.01}
  unrolled:
    task:
      stages:
        - {begin: 0, grid: 32, noise: 0.05, batch_size: 4}
        - {begin: 0.3, grid: 32, noise: 0.02, batch_size: 4, unroll: 2}
        - {begin: 0.7, grid: 32, noise: 0.01, batch_size: 3, unroll: 4}
  no-symmetries:
    task: {symmetries: false}
  gated:
    model: {block: gated}
  static:
    model: {dynamic: []}
