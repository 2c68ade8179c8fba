# The shape of NAF's L. With one joint a full L is a diagonal one, so the tasks have several.
grid:
  task: [hopper, ant]
  curvature: [full, diagonal, identity]
  seed: [0, 1, 2]
settings: {learner: naf, squash: true, evaluations: 5, eval_episodes: 2}
episodes: 10

claims:
  - says: A full L ends above a diagonal one
    more: {curvature: full}
    less: {curvature: diagonal}
  - says: A learned L ends above the identity
    more: {curvature: [full, diagonal]}
    less: {curvature: identity}

sizes:
  short:
    settings: {train_s: 2500}
  tiny:
    grid: {task: hopper, curvature: [full, identity], seed: 0}
    settings: {train_s: 2, warmup_s: 1, envs: 1, evaluations: 1, eval_episodes: 1}
    episodes: 1
