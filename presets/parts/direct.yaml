# From the first frame straight to the last, as the paper runs DeepONet and GNO. Not comparable with a rollout.
task:
  history: 1
  horizon: 1

variants:
  quick:
    task: {stages: []}
    model: {increment: false}
