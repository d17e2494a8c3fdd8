extends: [parts/darcy, parts/gno]

about:
  summary: GNO on Darcy flow.
  quoted: 3.392 ± 0.981%
