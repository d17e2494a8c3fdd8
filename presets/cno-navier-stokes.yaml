extends: [parts/navier-stokes, parts/cno]

about:
  summary: CNO on Navier-Stokes at viscosity 1e-3.
  quoted: 1.957 ± 0.126%
