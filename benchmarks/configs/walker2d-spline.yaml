# The multimodal NAF head on this walker. It scores below the preset, which uses dal.
task: walker2d
inherit: false
learner: naf-spline
train_s: 15000
warmup_s: 100
envs: 32
hidden: [128, 128]
optimiser: muon
learning_rate: 3e-3
anneal: 0.95
batch_size: 512
updates_per_s: 1.9
discount_s: 1.1
horizon_s: 0.1
hold_s: 0.05
memory_s: 5000
eta: 0.7
tau: 0.1
deploy_target: true
epsilon: 0
boltzmann_std: 0.35
final_boltzmann_std: 0.15
evaluations: 8
eval_episodes: 8
