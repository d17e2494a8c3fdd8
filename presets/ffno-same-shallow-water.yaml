extends: [parts/shallow-water, parts/ffno-same]

about:
  summary: FFNO of FNO's width on shallow water.
  quoted: 0.854 ± 0.058%

model:
  modes: 16
