# How the DSFNO paper trains every model (its Table 8).
task:
  loss: relative

train:
  epochs: 500
  batch_size: 20
  optimizer: adam
  lr: 1.0e-3
  weight_decay: 1.0e-4
  schedule: cosine

variants:
  quick:
    about:
      cost: 4 core-minutes
    task: {symmetries: true}
    train:
      minutes: 4
      clock: cpu
      batch_size: 8
      optimizer: soap
      lr: 3.0e-3
      weight_decay: 0
      schedule: polynomial
      power: 1.5
      warmup: 50
      clip: 1
      validations: 1
