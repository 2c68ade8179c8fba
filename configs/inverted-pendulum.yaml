task: inverted-pendulum
