extends: [parts/darcy, parts/best-epoch]

about:
  summary: The Galerkin Transformer on Darcy flow.
  quoted: 0.913 ± 0.076%
  inferred:
    network: Cao's setting for Darcy flow, without dropout.

model:
  name: gt

variants:
  quick:
    train: {batch_size: 2, lr: 1.0e-3}
