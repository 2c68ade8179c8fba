task: ant
learner: dal
train_s: 15000
warmup_s: 100
hidden: [192, 128]
optimiser: muon
learning_rate: 1.2e-3
weight_decay: 0.04
batch_size: 256
updates_per_s: 7.5
discount_s: 0.8
tau: 0.03
deploy_target: true
memory_s: 5000
epsilon: 0.1
final_epsilon: 0.02
evaluations: 15
eval_episodes: 4
