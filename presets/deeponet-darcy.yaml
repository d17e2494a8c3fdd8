extends: [parts/darcy, parts/deeponet]

about:
  summary: DeepONet on Darcy flow.
  quoted: 2.987 ± 0.099%

model:
  hidden: 172
