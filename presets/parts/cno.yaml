extends: best-epoch.yaml

about:
  inferred:
    network: The reference setting of CNO's authors, with bicubic filters.

model:
  name: cno

variants:
  quick:
    train: {batch_size: 4}
