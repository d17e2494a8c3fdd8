# Navier-Stokes at viscosity 1e-4: ten frames in, twenty out.
extends: rollout.yaml

about:
  source: DSFNO paper, Table 1
  cost: 500 epochs of 9800 trajectories
  inferred:
    samples: The paper says 10,000 and 200, but its file holds only 10,000 in all.

data:
  pde: {name: navier-stokes, viscosity: 1.0e-4, grid: 64, frames: 30}
  samples: 9800
  test_samples: 200

task:
  history: 10
  horizon: 20

variants:
  quick:
    data: {samples: 400, test_samples: 50}
