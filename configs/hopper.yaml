task: hopper
learner: dal
train_s: 12000
warmup_s: 100
hidden: [128, 128]
optimiser: muon
learning_rate: 8e-4
weight_decay: 0.06
batch_size: 256
updates_per_s: 7.5
discount_s: 1
horizon_s: 0.1
tau: 0.02
deploy_target: true
epsilon: 0.06
final_epsilon: 0.02
evaluations: 20
eval_episodes: 10
