# ontick study examples/study.yaml --out runs/study
grid:
  task: [pendulum]
  learner: [naf-peaks, dal]
  rate_multiple: [1, 10]
  seed: [0, 1, 2, 3]
conditions:
  clean: {}
  delayed: {delay_s: 0.1, noise_std: 0.01}
settings:
  updates_per_s: 4
  evaluations: 5
  envs: 16
episodes: 50
