task: quadruped
learner: naf-spline
delay_s: [0, 0.02]
evaluations: 4
