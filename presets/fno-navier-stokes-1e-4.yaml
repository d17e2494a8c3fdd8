extends: [parts/navier-stokes-1e-4, parts/fno]

about:
  summary: FNO on Navier-Stokes at viscosity 1e-4.
  quoted: 7.839 ± 0.176%
