# The ablations of DiffFNO's network and sampler. They suit the paper's size and the compact one.
variants:
  no-rebalancing:
    model: {operators: {rebalancing: false}}
  no-attention:
    model: {operators: {attention: false}}
  no-diffusion:
    model: {diffusion: false}
  # The supplement's Table 1 truncates without rebalancing.
  modes-16:
    model: {operators: {modes: 16, rebalancing: false}}
  modes-32:
    model: {operators: {modes: 32, rebalancing: false}}
  modes-64:
    model: {operators: {modes: 64, rebalancing: false}}
  # Its Table 2.
  deep-gate:
    model: {operators: {gate: deep}}
  attention-gate:
    model: {operators: {gate: attention}}
  # These change only how the trained model is scored, which `fnotool eval` can also do afterwards.
  sampled:
    task: {scoring: {steps: 30}}
  no-adaptive-steps:
    task: {scoring: {steps: 30, uniform: true}}
  # Its Table 3.
  tolerance-1e-4:
    task: {scoring: {tolerance: 1.0e-4}}
  tolerance-1e-5:
    task: {scoring: {tolerance: 1.0e-5}}
  tolerance-1e-6:
    task: {scoring: {tolerance: 1.0e-6}}
  tolerance-1e-7:
    task: {scoring: {tolerance: 1.0e-7}}
  tolerance-1e-8:
    task: {scoring: {tolerance: 1.0e-8}}
