extends: [parts/darcy, parts/dsfno]

about:
  summary: DSFNO on Darcy flow.
  quoted: 0.659 ± 0.005%
  inferred:
    network: The first layer is dynamic, as the figures suggest; Li et al.'s padding, and no instance norm.

model:
  width: 32
  dynamic: [0]
  norm: false
  padding: 9
