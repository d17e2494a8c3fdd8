# What the DSFNO paper's time-dependent problems share.
extends: paper-recipe.yaml

task:
  name: forecast

model:
  normalize: none

variants:
  quick:
    task:
      stages:
        - {begin: 0, unroll: 1}
        - {begin: 0.6, unroll: 4, batch_size: 4}
    model: {normalize: field, increment: true}
