# For CNO and the Galerkin Transformer the paper keeps the best epoch on a validation set.
about:
  inferred:
    validation: 100 more samples; the paper does not say how many.

data:
  validation: 100

train:
  validations: each-epoch
  keep: best

variants:
  quick:
    data: {validation: 0}
