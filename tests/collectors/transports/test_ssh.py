import pytest

from gpudrift.collectors.transports.deadline import Deadline
from gpudrift.collectors.transports.process import run
from gpudrift.collectors.transports.ssh import SSH_FAILED, ssh_argv, ssh_problem
from gpudrift.model.errors import SourceError


def ssh(lab, host, command="true", options=()):
    return run([*ssh_argv(host, [*lab.options, *options]), command], Deadline(60))


@pytest.mark.parametrize("host", ["g1", "gpu-01.example.org", "10.0.0.7", "fd00::7", "ops@ctl_1"])
def test_the_host_comes_last_after_the_end_of_options(host):
    assert ssh_argv(host, ["-F", "config"])[-2:] == ["--", host]


@pytest.mark.parametrize("host", ["", "-v", "a b", "a;b", "$(a)", "`a`", "a\n", "a%h", "ssh://a", "-l@a", "a@b@c", "é"])
def test_a_name_that_could_be_an_option_or_shell_syntax_is_refused(host):
    with pytest.raises(SourceError, match="not a valid host name"):
        ssh_argv(host)


def test_options_can_change_timeouts_but_not_batch_mode_and_host_keys_are_left_alone(ssh_lab):
    lines = ssh(ssh_lab, "any", options=["-G", "-oBatchMode=no", "-oConnectTimeout=3"]).stdout.splitlines()
    assert {"batchmode yes", "connecttimeout 3", "forwardagent no", "stricthostkeychecking true"} <= set(lines)


def test_runs_a_command_also_through_a_jump_host(ssh_lab):
    ssh_lab.add_host("jump")
    ssh_lab.add_host("inner", {"GREETING": "hello there"}, ProxyJump="jump")
    assert ssh(ssh_lab, "inner", 'echo "$GREETING"').stdout == "hello there\n"


def test_each_real_failure_has_a_cause_without_the_host(ssh_lab, tmp_path):
    (tmp_path / "changed").write_text("lab " + (ssh_lab.folder / "id.pub").read_text())
    cases = {
        "the SSH connection was refused": {"Port": ssh_lab.refusing_port},
        "the SSH connection timed out": {"Port": ssh_lab.silent_port},
        "the SSH login was refused": {"PubkeyAuthentication": "no"},
        "the SSH host key is not known": {"UserKnownHostsFile": "/dev/null"},
        "the SSH host key has changed": {"UserKnownHostsFile": tmp_path / "changed"},
        "ssh and sshd have no algorithm in common": {"HostKeyAlgorithms": "rsa-sha2-512"},
    }
    for cause, settings in cases.items():
        ssh_lab.add_host("faulty", **settings)
        output = ssh(ssh_lab, "faulty", options=["-oConnectTimeout=1"] if "timed out" in cause else [])
        assert (output.status, ssh_problem(output.stderr).cause) == (SSH_FAILED, cause)


def test_a_remote_commands_own_error_is_not_taken_for_one_of_ssh():
    assert ssh_problem("scontrol: error: Unable to contact slurm controller") is None
