import subprocess

import pytest

import ontick
from ontick import BadInput
from ontick.core.transport.keys import load_key_pair
from tests.support.harness import (
    ONTICK_COMMAND,
)


def test_keys_are_private_and_never_replaced(tmp_path):
    secret_paths = ontick.keys(tmp_path, robots=["arm"])
    assert [path.stat().st_mode & 0o777 for path in secret_paths] == [0o600, 0o600]
    assert ontick.keys(tmp_path, admins=["lab"]) == [tmp_path / "admins/lab.key_secret"]
    for name, message in (("arm", "already exists"), ("../up", "a key's name")):
        with pytest.raises(BadInput, match=message):
            ontick.keys(tmp_path, robots=[name])


def test_string_is_one_key_name(tmp_path):
    paths = ontick.keys(tmp_path, robots="cart", admins="lab")
    assert [path.stem for path in paths] == ["controller", "cart", "lab"]


def test_full_disk_leaves_no_key_file_and_a_retry_succeeds(tmp_path):
    command = ["prlimit", "--fsize=0", *ONTICK_COMMAND, "keys", tmp_path, "--robot", "cart"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, f"error: {tmp_path}: File too large\n")
    assert not list(tmp_path.rglob("*.key*"))
    assert [len(load_key_pair(path)[1]) for path in ontick.keys(tmp_path, robots=["cart"])] == [40, 40]


@pytest.mark.parametrize("name", ["controller.key", "controller.key_secret"])
def test_empty_controller_key_is_rejected(tmp_path, name):
    (tmp_path / name).touch(0o600)
    with pytest.raises(BadInput, match="not a key file"):
        ontick.keys(tmp_path, robots=["cart"])
