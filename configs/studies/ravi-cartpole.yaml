# Ravi (2017), tables 4-4, 5-4 and 6-1: CartPole at 50 and 500 Hz, with two controls for DQN.
preset: as-published-ravi
variants:
  tile-q: {learner: tile-q, learning_rate: 2.5e-4, loss: squared, tau: 1}
  dqn: {learner: dqn, tau: 1, target_every: 100}
  al: {learner: al, tau: 1, target_every: 100}
  dueling: {learner: dueling}
  dal: {learner: dal}
grid:
  rate_multiple: [1, 10]
  per_tick.rule: [as-published, rate-consistent, scaled-discount, action-repeat]
  seed: [0, 1, 2, 3, 4]
skip:
  - {variant: [tile-q, al, dueling, dal], per_tick.rule: [scaled-discount, action-repeat]}
settings: {task: cartpole, end_penalty: 100, train_episodes: 1000, eval_episodes: 8}

claims:
  - says: Q-learning and DQN earn less at 10x
    measure: mean_return
    more: {rate_multiple: 1}
    less: {rate_multiple: 10}
    where: {variant: [tile-q, dqn]}
    for_each: [variant, per_tick.rule]
  - says: Their curves rise sooner at 10x
    measure: rise_episodes
    more: {rate_multiple: 1}
    less: {rate_multiple: 10}
    where: {variant: [tile-q, dqn], per_tick.rule: as-published}
  - says: DQN settles later at 10x
    measure: settling_episodes
    more: {rate_multiple: 10}
    less: {rate_multiple: 1}
    where: {variant: dqn, per_tick.rule: as-published}
  - says: DQN earns more than tile coding
    measure: mean_return
    more: {variant: dqn}
    less: {variant: tile-q}
    where: {per_tick.rule: as-published}
  - says: AL, dueling and DAL keep 80% of their return at 10x
    measure: mean_return
    more: {rate_multiple: 10}
    less: {rate_multiple: 1}
    slack: 0.2
    where: {variant: [al, dueling, dal]}
    for_each: [variant, per_tick.rule]
  - says: Dueling rises more slowly than AL
    measure: rise_episodes
    more: {variant: dueling}
    less: {variant: al}
    where: {per_tick.rule: as-published}
  - says: DAL earns more than AL and dueling
    measure: mean_return
    more: {variant: dal}
    less: {variant: [al, dueling]}
    for_each: per_tick.rule

sizes:
  short:
    settings: {train_episodes: 300}
  tiny:
    grid: {rate_multiple: 10, seed: 0}
    skip: [{variant: [tile-q, al, dueling, dal]}]
    settings: {train_episodes: 1, evaluations: 1, eval_episodes: 1, per_tick: {updates: 0.1}}
    episodes: 1
