extends: [parts/darcy, parts/fno]

about:
  summary: FNO on Darcy flow.
  quoted: 0.788 ± 0.005%
  inferred:
    network: Li et al.'s padding, and no instance norm.

model:
  width: 32
  norm: false
  padding: 9

variants:
  equal-size:
    model: {width: 35}
