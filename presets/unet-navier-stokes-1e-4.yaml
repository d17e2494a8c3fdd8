extends: [parts/navier-stokes-1e-4, parts/unet]

about:
  summary: U-Net on Navier-Stokes at viscosity 1e-4.
  quoted: 11.90%
  inferred:
    network: PDEBench's U-Net. The paper quotes this row from Li et al., whose network has 24.95 M parameters.
