# One peak against several, with everything else as in each task's preset. The pendulums' presets use
# naf-peaks, which has `modes`, and the hopper's uses naf-spline, which has `segments`.
grid:
  task: [pendulum, inverted-pendulum, inverted-double-pendulum, hopper]
  seed: [0, 1, 2, 3, 4]
variants:
  one-peak: {modes: 1, segments: 1}
  several-peaks: {modes: 4, segments: 4}
episodes: 20

claims:
  - says: Several peaks end above one
    more: {variant: several-peaks}
    less: {variant: one-peak}
    for_each: task
  - says: Several peaks earn more during training than one
    measure: mean_return
    more: {variant: several-peaks}
    less: {variant: one-peak}
    for_each: task
  - says: Over all four tasks, several peaks end above one
    more: {variant: several-peaks}
    less: {variant: one-peak}

sizes:
  short:
    conditions: {short: {train_s: 2500, evaluations: 4}, preset: {}}
    skip:
      - {task: hopper, condition: preset}
      - {task: [pendulum, inverted-pendulum, inverted-double-pendulum], condition: short}
  tiny:
    grid: {task: pendulum, seed: 0}
    conditions: {tiny: {train_s: 20, evaluations: 1, eval_episodes: 1}}
    episodes: 1
