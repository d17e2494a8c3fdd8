extends: [parts/shallow-water, parts/gno, parts/direct]

about:
  summary: GNO on shallow water.
  quoted: 10.312 ± 0.952%

task:
  frame_stride: 24
