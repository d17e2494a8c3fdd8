extends: [parts/darcy]

about:
  summary: ONO on Darcy flow.
  quoted: 1.171 ± 0.143%
  inferred:
    network: Its authors' setting for Darcy flow, with Galerkin attention and the depth that gives the paper's size.

model:
  name: ono

variants:
  quick:
    train: {batch_size: 2, lr: 1.0e-3}
