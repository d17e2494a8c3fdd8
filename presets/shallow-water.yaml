extends: parts/fast-recipe

about:
  summary: The bundled surrogate of the radial dam break.
  source: fnotool's recipe
  cost: 18 core-minutes

data:
  pde: {name: shallow-water}
  samples: 400  # Most are copies: the family has 71 distinct dams for training.
  validation: 20
  test_samples: 100
  minutes: 1

task:
  name: forecast
  history: 5
  horizon: 20
  background: 1  # The depth at rest.
  stages:
    - {begin: 0, noise: 0.005}
    - {begin: 0.35, unroll: 3, batch_size: 1}
    - {begin: 0.7, unroll: 8, batch_size: 1}

model:
  width: 16
  depth: 5
  modes: 8
  weights: smooth
  block: bounded
  stencil: true
  differences: true

train:
  minutes: 18
  batch_size: 2
  lr: 1.5e-2
  power: 2

variants:
  finish:  # The second stage, from --init.
    about: {cost: 16 core-minutes}
    task:
      stages:
        - {begin: 0, unroll: 2, batch_size: 1}
        - {begin: 0.4, unroll: 5, batch_size: 1}
    train: {minutes: 16, lr: 3.0e-3, seed: 1, validations: 1}
  polish:  # The third stage, from --init.
    about: {cost: 45 core-minutes}
    task:
      stages:
        - {begin: 0, unroll: 2, batch_size: 1}
        - {begin: 0.4, unroll: 5, batch_size: 1}
    train: {minutes: 45, lr: 3.0e-3, seed: 2, validations: 3}
