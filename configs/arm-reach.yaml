task: arm-reach
learner: naf-spline
