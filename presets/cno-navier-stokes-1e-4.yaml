extends: [parts/navier-stokes-1e-4, parts/cno]

about:
  summary: CNO on Navier-Stokes at viscosity 1e-4.
  quoted: 10.858 ± 0.239%
