extends: [parts/navier-stokes, parts/unet]

about:
  summary: U-Net on Navier-Stokes at viscosity 1e-3.
  quoted: 2.45%
  inferred:
    network: PDEBench's U-Net. The paper quotes this row from Li et al., whose network has 24.95 M parameters.
