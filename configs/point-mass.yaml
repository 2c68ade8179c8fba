task: point-mass
train_s: 600
warmup_s: 60
hold_s: 0.5
evaluations: 5
eval_episodes: 4
