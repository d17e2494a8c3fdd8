extends: [parts/darcy, parts/ffno]

about:
  summary: FFNO on Darcy flow.
  quoted: 0.676 ± 0.023%

model:
  width: 64
  modes: 12
  depth: 8
  padding: 8
