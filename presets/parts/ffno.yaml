extends: ffno-same.yaml

about:
  inferred:
    network: The paper gives only the size. This is one of several settings that have it.

model:
  width: 40
  modes: 16
  weight_norm: true
