import pytest

from ontick.core.files import write_atomically


def test_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")

    def write_and_fail():
        with write_atomically(tmp_path / "file") as temporary_path:
            temporary_path.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_and_fail()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}
