extends: [parts/navier-stokes, parts/deeponet, parts/direct]

about:
  summary: DeepONet on Navier-Stokes at viscosity 1e-3.
  quoted: 18.865 ± 5.143%
  source: DSFNO paper, Table 5

task:
  frame_stride: 49
