# Navier-Stokes at viscosity 1e-3: ten frames in, forty out.
extends: rollout.yaml

about:
  source: DSFNO paper, Table 1
  cost: 500 epochs of 1000 trajectories

data:
  pde: {name: navier-stokes, viscosity: 1.0e-3, grid: 64, frames: 50}
  samples: 1000
  test_samples: 200

task:
  history: 10
  horizon: 40

variants:
  quick:
    data: {stride: 2}  # The flow is smooth enough for 32x32.
