task: acrobot
train_s: 80000
warmup_s: 1000
memory_s: 80000
envs: 32
hidden: [128, 128]
discount_s: 20
horizon_s: 0.2
updates_per_s: 1.5
learning_rate: 1e-3
epsilon: 0.1
evaluations: 40
eval_episodes: 256
