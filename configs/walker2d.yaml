task: walker2d
learner: dal
train_s: 5000
warmup_s: 100
hidden: [256, 256]
batch_size: 256
updates_per_s: 7.5
learning_rate: 5e-4
discount_s: 1.65
tau: 0.02
epsilon: 0.1
evaluations: 10
eval_episodes: 8
