extends: [parts/navier-stokes, parts/gno, parts/direct]

about:
  summary: GNO on Navier-Stokes at viscosity 1e-3.
  quoted: 26.973 ± 3.273%

task:
  frame_stride: 49
