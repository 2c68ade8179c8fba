"""The MuJoCo backend."""

import mujoco

# By default MuJoCo prints each simulation's warnings, and appends them to MUJOCO_LOG.TXT in the working
# directory. The backend reads the warning counters, and raises one error.
_log_config = mujoco.MjLogConfig.get()
_log_config.logto_file = False
_log_config.logto_console = False
_log_config.set()
