extends: [parts/navier-stokes-1e-4, parts/ffno]

about:
  summary: FFNO on Navier-Stokes at viscosity 1e-4.
  quoted: 6.880 ± 0.105%
