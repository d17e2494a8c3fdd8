extends: [parts/navier-stokes-1e-4, parts/ffno-same]

about:
  summary: FFNO of FNO's width on Navier-Stokes at viscosity 1e-4.
  quoted: 10.523 ± 0.262%
