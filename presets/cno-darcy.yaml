extends: [parts/darcy, parts/cno]

about:
  summary: CNO on Darcy flow.
  quoted: 0.762 ± 0.014%
