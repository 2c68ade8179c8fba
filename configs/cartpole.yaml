task: cartpole
train_s: 1000
warmup_s: 20
envs: 32
updates_per_s: 16
evaluations: 5
eval_episodes: 64
