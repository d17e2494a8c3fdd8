extends: dsfno-navier-stokes

about:
  summary: The paper's FNO baseline on Navier-Stokes at viscosity 1e-3.
  cost: 2.6 V100 hours (quoted)

model:
  dynamic: []
  weights: corners
  coordinates: linear
