# Ravi (2017), table 7-1: three learners on three tasks, at three rates, under three conditions.
preset: as-published-ravi
variants:
  dueling: {learner: dueling}
  al: {learner: al, tau: 1, target_every: 100}
  dal: {learner: dal}
grid:
  task: [cartpole, acrobot, mountain-car]
  rate_multiple: [1, 2, 5]
  per_tick.rule: [as-published, rate-consistent]
  seed: [0, 1, 2, 3, 4]
conditions:
  standard: {}
  noise and delay: {noise_std: 0.01, delay_s: 0.01}
  noisy dynamics: {dynamics_noise: 0.001}
settings: {train_episodes: 150, evaluations: 3, eval_episodes: 8}

claims:
  - says: DAL earns more than dueling
    measure: mean_return
    more: {variant: dal}
    less: {variant: dueling}
    for_each: per_tick.rule
  - says: DAL earns more than AL
    measure: mean_return
    more: {variant: dal}
    less: {variant: al}
    for_each: per_tick.rule
  - says: AL earns the least on Acrobot
    measure: mean_return
    more: {variant: [dal, dueling]}
    less: {variant: al}
    where: {task: acrobot}
    for_each: per_tick.rule
  # These two omit MountainCar: a learner that never reaches the goal already has the minimum return.
  - says: All three keep 80% of their return at 5x
    measure: mean_return
    more: {rate_multiple: 5}
    less: {rate_multiple: 1}
    slack: 0.2
    where: {task: [cartpole, acrobot]}
    for_each: [task, per_tick.rule]
  - says: All three keep 80% of their return under noise and delay, and noisy dynamics
    measure: mean_return
    more: {condition: [noise and delay, noisy dynamics]}
    less: {condition: standard}
    slack: 0.2
    where: {task: [cartpole, acrobot]}
    for_each: [task, per_tick.rule]

sizes:
  short:
    grid: {rate_multiple: [1, 5], seed: [0, 1]}
    skip: [{rate_multiple: 5, condition: [noise and delay, noisy dynamics]}]
  tiny:
    grid: {task: mountain-car, rate_multiple: 2, per_tick.rule: as-published, seed: 0}
    skip: [{variant: dueling}, {condition: [standard, noisy dynamics]}]
    settings: {train_episodes: 1, evaluations: 1, per_tick: {updates: 0.05}}
    episodes: 1
