extends: parts/fast-recipe

about:
  summary: The bundled Navier-Stokes surrogate (viscosity 1e-3), a DSFNO that steps from one frame.
  source: fnotool's recipe
  cost: 10 minutes

data:
  pde: {name: navier-stokes, viscosity: 1.0e-3, grid: 64, frames: 50}
  samples: 1000
  validation: 16
  test_samples: 200

task:
  name: forecast
  history: 1
  start: 10
  horizon: 40
  symmetries: true
  stages:
    - {begin: 0, unroll: 1, grid: 32}
    - {begin: 0.6, unroll: 4, grid: 32, batch_size: 4}

model:
  width: 20
  modes: 12
  block: product
  waves: [[1, 1]]  # The forcing.

train:
  minutes: 10
  batch_size: 8
  lr: 7.0e-3
