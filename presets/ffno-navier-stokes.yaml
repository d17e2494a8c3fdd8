extends: [parts/navier-stokes, parts/ffno]

about:
  summary: FFNO on Navier-Stokes at viscosity 1e-3.
  quoted: 1.073 ± 0.025%
