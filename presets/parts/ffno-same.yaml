# FFNO with the width and modes of FNO.
about:
  inferred:
    network: Four layers with weights of their own, an expansion of 2, and coordinates.

model:
  name: ffno
  width: 20
  modes: 12
  depth: 4
  coordinates: linear
