extends: [parts/shallow-water, parts/deeponet, parts/direct]

about:
  summary: DeepONet on shallow water.
  quoted: 1.070 ± 0.136%

task:
  frame_stride: 24
