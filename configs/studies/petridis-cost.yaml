# Petridis (2019), section 8.1: the time for one update of each head. Run it with --workers 1.
preset: as-published-petridis
grid:
  task: [pendulum, ant, humanoid]
  learner: [naf, naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max, naf-peaks]
  seed: [0, 1, 2]
settings: {train_episodes: null, train_s: 5, evaluations: 1, eval_episodes: 1}
episodes: 1

claims:
  - says: The multimodal heads cost more than NAF
    measure: update_s
    more: {learner: [naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max]}
    less: {learner: naf}
  - says: NAF costs at least two thirds of what they do
    measure: update_s
    more: {learner: naf}
    less: {learner: [naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max]}
    slack: 0.333
    for_each: task

sizes:
  tiny:
    grid: {task: pendulum, learner: [naf, naf-quadratic-mean], seed: 0}
    settings: {train_s: 0.5}
