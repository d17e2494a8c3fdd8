extends: [parts/navier-stokes, parts/ffno-same]

about:
  summary: FFNO of FNO's width on Navier-Stokes at viscosity 1e-3.
  quoted: 1.981 ± 0.068%
