extends: [parts/darcy, parts/unet]

about:
  summary: U-Net on Darcy flow.
  quoted: 1.294 ± 0.003%
  inferred:
    padding: Only the last transposed convolution needs it.
