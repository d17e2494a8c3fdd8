# The DSFNO paper's Navier-Stokes problem at viscosity 1e-3, and its training recipe.
data:
  pde: {name: navier-stokes, viscosity: 1.0e-3, grid: 64, frames: 50}
  samples: 1000
  test_samples: 200

task:
  name: forecast
  history: 10
  horizon: 40
  loss: relative

train:
  epochs: 500
  batch_size: 20
  optimizer: adam
  lr: 1.0e-3
  weight_decay: 1.0e-4
  schedule: cosine
