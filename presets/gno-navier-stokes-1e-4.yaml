extends: [parts/navier-stokes-1e-4, parts/gno, parts/direct]

about:
  summary: GNO on Navier-Stokes at viscosity 1e-4.
  quoted: 53.073 ± 0.926%

task:
  frame_stride: 29
