extends: [parts/shallow-water, parts/unet]

about:
  summary: U-Net on shallow water.
  quoted: 3.964 ± 0.109%
