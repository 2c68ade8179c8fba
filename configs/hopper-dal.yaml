# The base of every learner but naf-spline, whose exploration the others cannot use.
task: hopper
learner: dal
train_s: 10000
warmup_s: 100
hidden: [128, 128]
branching: false
optimiser: muon
learning_rate: 8e-4
weight_decay: 0.06
batch_size: 256
updates_per_s: 7.5
discount_s: 0.8
horizon_s: 0.05
tau: 0.02
deploy_target: true
epsilon: 0.1
final_epsilon: 0.1
evaluations: 20
eval_episodes: 8
