# Petridis (2019), figures 7.1 to 7.8: every head on the three pendulums.
grid:
  task: [pendulum, inverted-pendulum, inverted-double-pendulum]
  learner: [random, naf, naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max, naf-peaks]
  seed: [0, 1, 2, 3, 4]
conditions:
  as-published: {preset: as-published-petridis, eval_episodes: 4}
  preset: {}
episodes: 20

claims:
  - says: Every head earns more than random actions
    measure: mean_return
    more: {learner: [naf, naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max]}
    less: {learner: random}
    for_each: [task, condition]
  - says: The multimodal heads earn more than NAF
    measure: mean_return
    more: {learner: [naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max]}
    less: {learner: naf}
    for_each: [task, condition]
  - says: RBFs earn more than quadratics
    measure: mean_return
    more: {learner: [naf-rbf-mean, naf-rbf-max]}
    less: {learner: [naf-quadratic-mean, naf-quadratic-max]}
    for_each: condition
  - says: RBFs with argmax earn the most on Pendulum and InvertedPendulum
    measure: mean_return
    more: {learner: naf-rbf-max}
    less: {learner: [naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean]}
    where: {task: [pendulum, inverted-pendulum]}
    for_each: [task, condition]
  - says: Quadratics with argmax earn the most on InvertedDoublePendulum
    measure: mean_return
    more: {learner: naf-quadratic-max}
    less: {learner: [naf-quadratic-mean, naf-rbf-mean, naf-rbf-max]}
    where: {task: inverted-double-pendulum}
    for_each: condition
  - says: ontick's naf-peaks ends above the thesis's heads
    more: {learner: naf-peaks}
    less: {learner: [naf, naf-quadratic-mean, naf-quadratic-max, naf-rbf-mean, naf-rbf-max]}
    for_each: condition

sizes:
  short:
    conditions: {as-published: {train_episodes: null, train_s: 400}}
  tiny:
    grid: {task: pendulum, learner: [random, naf-rbf-max], seed: 0}
    skip: [{condition: preset}]
    conditions: {as-published: {train_episodes: 1, evaluations: 1, per_tick: {updates: 0.05}}}
    episodes: 1
