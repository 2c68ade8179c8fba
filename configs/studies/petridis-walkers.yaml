# Petridis (2019), figures 7.1 to 7.5 and 7.9 to 7.11: every head on the three walkers.
grid:
  task: [ant, humanoid, walker2d]
  learner: [random, naf, naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max, naf-peaks]
  seed: [0, 1]
conditions:
  as-published: {preset: as-published-petridis, learning_rate: 1e-4}
  preset: {}
settings: {evaluations: 5, eval_episodes: 2}
episodes: 10

claims:
  - says: Every head earns more than random actions
    measure: mean_return
    more: {learner: [naf, naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max]}
    less: {learner: random}
    for_each: condition
  - says: The multimodal heads earn more than NAF
    measure: mean_return
    more: {learner: [naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max]}
    less: {learner: naf}
    for_each: condition
  - says: RBFs earn more than quadratics
    measure: mean_return
    more: {learner: [naf-rbf-mean, naf-rbf-max]}
    less: {learner: [naf-quadratic-mean, naf-quadratic-max]}
    for_each: condition
  - says: RBFs with argmax earn the most
    measure: mean_return
    more: {learner: naf-rbf-max}
    less: {learner: [naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean]}
    for_each: condition
  - says: ontick's naf-peaks ends above the thesis's heads
    more: {learner: naf-peaks}
    less: {learner: [naf, naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max]}
    for_each: condition

sizes:
  short:
    conditions:
      as-published: {train_episodes: null, train_s: 200}
      preset: {train_s: 1000}
  tiny:
    grid: {task: walker2d, learner: [naf, naf-quadratic-max], seed: 0}
    skip: [{condition: preset}]
    conditions: {as-published: {train_episodes: 1, per_tick: {updates: 0.2}}}
    settings: {evaluations: 1, eval_episodes: 1}
    episodes: 1
