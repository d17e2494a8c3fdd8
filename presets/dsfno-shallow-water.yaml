extends: [parts/shallow-water, parts/dsfno]

about:
  summary: DSFNO on shallow water.
  quoted: 0.159 ± 0.015%
  inferred:
    network: The last layer is dynamic; no coordinates or padding, as on Navier-Stokes.

model:
  modes: 16
