extends: [parts/shallow-water, parts/cno]

about:
  summary: CNO on shallow water.
  quoted: 0.269 ± 0.069%
