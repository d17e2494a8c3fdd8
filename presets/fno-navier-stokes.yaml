extends: [parts/navier-stokes, parts/fno]

about:
  summary: FNO on Navier-Stokes at viscosity 1e-3.
  quoted: 0.795 ± 0.071%
  cost: 2.6 V100 hours (quoted)
