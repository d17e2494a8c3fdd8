extends: parts/vorticity

about:
  summary: A quick Navier-Stokes surrogate at viscosity 1e-3, for the paper's random flows alone.
  cost: 10 core-minutes

data:
  pde: {viscosity: 1.0e-3, frames: 50}
  samples: 300
  validation: 16
  test_samples: 100
  minutes: 2

task:
  horizon: 40
  stages:
    - {begin: 0, grid: 32, noise: 0.05, batch_size: 4}
    - {begin: 0.3, grid: 32, noise: 0.02, batch_size: 8}
    - {begin: 0.7, grid: 32, noise: 0.01}

model:
  width: 16
  depth: 4
  modes: 10
  transport: 16
  substeps: 2

train:
  minutes: 10
  batch_size: 12
  lr: 2.0e-2
  power: 2.5

variants:
  finish:  # The second stage, from --init. The noise that keeps a young model stable blurs the finest modes.
    about: {cost: 5 core-minutes}
    task:
      stages:
        - {begin: 0, grid: 32, noise: 0.001}
    train: {minutes: 5, batch_size: 8, lr: 3.0e-3, seed: 1, validations: 3}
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
