"""Chooses the emulated device for a robot's config."""

from examples.emulators.board import EmulatedBoard
from examples.emulators.cable import Cable
from examples.emulators.event_loop import run_forever
from examples.emulators.servos import EmulatedServoBus
from examples.emulators.sts_bus import EmulatedStsBus


def run_device(config, config_directory, body):
    """Emulate the device that `config` describes, driving `body`, until the process ends."""
    port_config = config.serial or config.dynamixel or config.feetech
    with Cable(port_config.port, port_config.baud, half_duplex=not config.serial) as cable:
        if config.serial:
            device = EmulatedBoard(config.serial, body, cable)
        elif config.dynamixel:
            device = EmulatedServoBus(config.dynamixel, body, cable)
        else:
            device = EmulatedStsBus(config.feetech, config_directory, body, cable)
        run_forever(device, body, cable)
