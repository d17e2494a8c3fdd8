# Darcy flow, solved on 241x241 and stored on 49x49.
extends: paper-recipe.yaml

about:
  source: DSFNO paper, Table 3
  cost: 500 epochs of 1000 samples
  inferred:
    samples: Li et al.'s 1000 and 100.
    normalize: At each grid point, as Li et al. do.

data:
  pde: {name: darcy}
  samples: 1000
  test_samples: 100

task:
  name: steady

model:
  normalize: point
  coordinates: linear

variants:
  quick:
    train: {batch_size: 4}
