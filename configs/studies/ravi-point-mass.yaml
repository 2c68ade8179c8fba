# Ravi (2017), tables 4-2, 4-5, 5-1 and 5-2: action gaps on the point mass.
preset: as-published-ravi
grid:
  learner: [tile-q, tile-al]
  rate_multiple: [1, 10]
  noise_std: [0, 0.001, 0.01]
  per_tick.rule: [as-published, rate-consistent]
  seed: [0, 1, 2, 3, 4]
settings:
  task: point-mass
  train_episodes: 40
  learning_rate: 2.5e-4
  loss: squared
  tau: 1
  evaluations: 4
  eval_episodes: 2
episodes: 10

claims:
  - says: Q-learning's action gap is smaller at 10x
    measure: action_gap
    more: {rate_multiple: 1}
    less: {rate_multiple: 10}
    where: {learner: tile-q}
    for_each: per_tick.rule
  - says: Q-learning earns less at 10x
    measure: mean_return
    more: {rate_multiple: 1}
    less: {rate_multiple: 10}
    where: {learner: tile-q}
    for_each: per_tick.rule
  - says: Noise lowers Q-learning's return
    measure: mean_return
    more: {noise_std: 0}
    less: {noise_std: 0.01}
    where: {learner: tile-q}
    for_each: per_tick.rule
  - says: Advantage learning has the larger action gap
    measure: action_gap
    more: {learner: tile-al}
    less: {learner: tile-q}
    for_each: per_tick.rule
  - says: Advantage learning's gap is larger at 10x
    measure: action_gap
    more: {rate_multiple: 10}
    less: {rate_multiple: 1}
    where: {learner: tile-al}
    for_each: per_tick.rule
  - says: Advantage learning keeps 80% of its return at 10x
    measure: mean_return
    more: {rate_multiple: 10}
    less: {rate_multiple: 1}
    slack: 0.2
    where: {learner: tile-al}
    for_each: per_tick.rule
  - says: Under noise, advantage learning earns more than Q-learning
    measure: mean_return
    more: {learner: tile-al}
    less: {learner: tile-q}
    where: {noise_std: [0.001, 0.01]}
    for_each: per_tick.rule

sizes:
  short:
    grid: {seed: [0, 1, 2]}
    skip: [{rate_multiple: 10, noise_std: 0.001}]
  tiny:
    grid: {rate_multiple: 1, noise_std: 0.01, seed: 0}
    settings: {train_episodes: 1, evaluations: 1, per_tick: {updates: 0.05}}
    episodes: 1
