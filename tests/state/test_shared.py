import stat

from tests.harness import gpudrift


def test_a_link_in_place_of_the_silences_lock_does_not_open_its_target_to_the_group(home):
    state, private = home / "state", home / "private"
    state.mkdir()
    state.chmod(0o2770)
    private.touch(0o600)
    (state / "silences.lock").symlink_to(private)
    result = gpudrift("silence", "--rule", "ghost-device", "--for", "1h", "--reason", "rebuild", "--demo")
    assert (result.returncode, stat.S_IMODE(private.stat().st_mode)) == (2, 0o600)
    assert not (state / "silences.json").exists()
