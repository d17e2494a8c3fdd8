extends: navier-stokes-random

about:
  summary: The bundled Navier-Stokes surrogate at viscosity 1e-3, for any smooth flow.
  cost: 25 core-minutes

data:
  train_with: {family: rich}
  samples: 620
  minutes: 3

task:
  stages:  # All flows come to look alike, so the first frames of a run have the most to teach.
    - {begin: 0, grid: 32, early: 2.5, noise: 0.05, batch_size: 4}
    - {begin: 0.1, grid: 32, early: 2, noise: 0.02, batch_size: 8}
    - {begin: 0.5, grid: 32, early: 1.5, noise: 0.005}

model:
  width: 20
  modes: 12

train:
  minutes: 25
  lr: 1.5e-2
  power: 2

variants:
  finish:  # Mostly on the paper's problem, which needs twenty times the precision of the other flows.
    about: {cost: 16 core-minutes}
    data: {train_with: {other_flows: 0.3}, samples: 400}
    task:
      stages:
        - {begin: 0, grid: 32, early: 1.2, noise: 0.001}
    train: {minutes: 16, batch_size: 12, lr: 1.5e-3}
  polish:  # The third stage. What is left of the error is in the late frames.
    about: {cost: 22 core-minutes}
    data: {train_with: {other_flows: 0.3}, samples: 400}
    task:
      stages:
        - {begin: 0, grid: 32, noise: 0.0005}
    train: {minutes: 22, batch_size: 16, lr: 8.0e-4, power: 1.5, seed: 2, validations: 2}
