# The radial dam break: five frames in, twenty out.
extends: rollout.yaml

about:
  source: DSFNO paper, Table 2
  cost: 500 epochs of 900 trajectories
  inferred:
    samples: PDEBench's 900 and 100, but tested on initial states that training never sees.
    thinning: Every second cell and every fourth frame of PDEBench's data.

data:
  pde: {name: shallow-water}
  samples: 900
  test_samples: 100

task:
  history: 5
  horizon: 20
  background: 1  # The depth at rest.
