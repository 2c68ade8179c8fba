task: mountain-car
