extends: [parts/shallow-water, parts/fno]

about:
  summary: FNO on shallow water.
  quoted: 0.216 ± 0.006%
  inferred:
    network: Symmetric weights, since only they give the paper's size.

model:
  modes: 16
  weights: symmetric

variants:
  equal-size:
    model: {width: 23}
