about:
  inferred:
    network: Li et al.'s width, depth and radius, a kernel of the paper's size, and 13 neighbours.

model:
  name: gno

train:
  lr: 1.0e-4

variants:
  quick:  # At full size a core would see only a few dozen samples.
    model: {width: 8, kernel_widths: [32, 32]}
    train: {batch_size: 2}
