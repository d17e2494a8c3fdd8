# Li et al.'s FNO of December 2022.
model:
  name: fno
  width: 20
  modes: 12
  depth: 4
  weights: corners
  coordinates: linear

variants:
  equal-size:
    about: {summary: FNO widened to the size of DSFNO., source: fnotool's control, quoted: ""}
    model: {width: 22}
