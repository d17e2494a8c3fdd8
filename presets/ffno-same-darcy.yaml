extends: [parts/darcy, parts/ffno-same]

about:
  summary: FFNO of FNO's width on Darcy flow.
  quoted: 0.754 ± 0.009%

model:
  width: 32
  padding: 8
