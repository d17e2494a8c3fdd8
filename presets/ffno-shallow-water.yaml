extends: [parts/shallow-water, parts/ffno]

about:
  summary: FFNO on shallow water.
  quoted: 0.344 ± 0.012%

model:
  modes: 20
