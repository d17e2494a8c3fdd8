extends: parts/navier-stokes-paper

about:
  summary: DSFNO on Navier-Stokes at viscosity 1e-3, as its authors released it.
  source: DSFNO paper, Table 1
  cost: 3 V100 hours (quoted)

model:
  name: fno
  width: 20
  modes: 12
  depth: 4
  dynamic: [-1]
  normalize: false
