# Ravi (2017), figure 6-1: the strength of the advantage operator, on CartPole at 50 Hz.
grid:
  eta: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
  seed: [0, 1, 2, 3, 4]
conditions:
  as-published: {preset: as-published-ravi, end_penalty: 100, train_episodes: 150, eval_episodes: 8}
  preset: {}
settings: {task: cartpole, learner: dal}

claims:
  - says: An eta of 0.4 earns more than a lower one
    measure: mean_return
    more: {eta: 0.4}
    less: {eta: [0, 0.1, 0.2]}
    for_each: condition
  - says: An eta of 0.4 earns more than a higher one
    measure: mean_return
    more: {eta: 0.4}
    less: {eta: [0.6, 0.7, 0.8, 0.9]}
    for_each: condition

sizes:
  tiny:
    grid: {eta: [0, 0.4], seed: 0}
    skip: [{condition: preset}]
    conditions: {as-published: {train_episodes: 2, evaluations: 1}}
    episodes: 1
