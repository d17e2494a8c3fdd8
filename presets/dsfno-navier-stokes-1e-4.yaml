extends: [parts/navier-stokes-1e-4, parts/dsfno]

about:
  summary: DSFNO on Navier-Stokes at viscosity 1e-4.
  quoted: 5.973 ± 0.286%
