about:
  cost: 2000 epochs
  inferred:
    network: Lu et al.'s network for Darcy flow, with a dense layer that gives the paper's size.

model:
  name: deeponet
  hidden: 98
  coordinates: none

train:
  epochs: 2000

variants:
  quick:
    train: {batch_size: 32, lr: 1.0e-3}
