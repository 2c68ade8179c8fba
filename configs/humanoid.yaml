task: humanoid
