extends: [parts/navier-stokes, parts/dsfno]

about:
  summary: DSFNO on Navier-Stokes at viscosity 1e-3.
  quoted: 0.562 ± 0.039%
  cost: 3 V100 hours (quoted)

variants:
  dynamic-only:
    about: {source: "DSFNO paper, Table 4", quoted: 0.679 ± 0.029%}
  interaction-only:
    about: {source: "DSFNO paper, Table 4", quoted: 0.704 ± 0.027%}
