import os
from pathlib import Path

import pytest

from gpudrift.state.atomic import replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.prom"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as stream:
        stream.write(b"half")
        stream.flush()
        assert [file.read_text() for file in tmp_path.glob("*.prom")] == ["old"]
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_mode_and_a_link_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch()
    real.chmod(0o664)
    link.symlink_to(real)
    with replacing(link) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o664)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_that_only_node_exporters_group_may_read_stays_its(tmp_path):
    (path := tmp_path / "out.prom").touch(0o640)
    os.chown(path, 1234, 5678)
    with replacing(path) as stream:
        stream.write(b"new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(pipe) as stream:
            stream.write(b"through")
        assert reader.read() == b"through"
    assert pipe.is_fifo()


def test_a_log_behind_a_descriptor_is_added_to_and_not_replaced(tmp_path):
    (log := tmp_path / "log").write_text("earlier, ")
    with log.open("a") as redirected, replacing(Path(f"/dev/fd/{redirected.fileno()}")) as stream:
        stream.write(b"later")
    assert log.read_text() == "earlier, later"
