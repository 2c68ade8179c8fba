task: inverted-double-pendulum
