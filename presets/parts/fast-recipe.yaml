# What fnotool's own surrogates share.
model:
  name: fno
  depth: 4
  head_ratio: 0
  increment: true
  dynamic: [-1]
  dynamic_gain: 1

train:
  optimizer: soap
  lr: 3.0e-3
  schedule: polynomial
  power: 1.5
  warmup: 50
  clip: 1
