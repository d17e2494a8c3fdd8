extends: parts/fast-recipe

about:
  summary: Fits a DSFNO to any file of simulation data. Needs --data.
  source: fnotool's recipe
  cost: 5 minutes

# The task, the periodic axes, the width, the modes, the padding, the symmetries and the batch size come from the data.
auto: true

data:
  validation: 50

task:
  loss: standardized

model:
  block: gated
  coordinates: natural

train:
  minutes: 5
  lr: 7.0e-3
  validations: 20
  keep: best
