extends: [parts/navier-stokes-1e-4, parts/deeponet, parts/direct]

about:
  summary: DeepONet on Navier-Stokes at viscosity 1e-4.
  quoted: 26.381 ± 5.244%
  source: DSFNO paper, Table 5

task:
  frame_stride: 29
