"""How much more memory this process can take, so that a job that cannot fit is refused before it starts."""

import os
import resource
from collections.abc import Mapping
from pathlib import Path

from .errors import BadInput

_CGROUP_LIMIT_FILE = Path("/sys/fs/cgroup/memory.max")
_PROCESS_PAGES_FILE = Path("/proc/self/statm")


def get_available_bytes() -> int:
    """Return the least that remains under the machine's memory, a container's limit and `ulimit -v`."""
    page_bytes = os.sysconf("SC_PAGE_SIZE")
    virtual_bytes = resident_bytes = 0
    if _PROCESS_PAGES_FILE.exists():
        virtual_bytes, resident_bytes = (
            int(pages) * page_bytes for pages in _PROCESS_PAGES_FILE.read_text().split()[:2]
        )
    remainders = [os.sysconf("SC_PHYS_PAGES") * page_bytes - resident_bytes]
    if _CGROUP_LIMIT_FILE.exists() and (cgroup_limit := _CGROUP_LIMIT_FILE.read_text().strip()).isdigit():
        remainders.append(int(cgroup_limit) - resident_bytes)
    address_space_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space_limit != resource.RLIM_INFINITY:
        remainders.append(address_space_limit - virtual_bytes)
    return min(remainders)


def validate_memory(bytes_by_setting: Mapping[str, int]) -> None:
    """Raise BadInput, which names the setting that takes the most, unless all the allocations fit."""
    required_bytes = sum(bytes_by_setting.values())
    available_bytes = get_available_bytes()
    if required_bytes > available_bytes:
        largest = max(bytes_by_setting, key=bytes_by_setting.__getitem__)
        raise BadInput(
            f"this needs about {required_bytes / 1e9:.3g} GB of memory, "
            f"{bytes_by_setting[largest] / 1e9:.3g} GB "
            f"of it for {largest}, but {available_bytes / 1e9:.3g} GB is available; lower that setting"
        )
