from gpudrift import demo
from tests.harness import gpudrift
from tests.report.schemas import valid
from tests.state.site import Site


def test_a_capture_against_the_live_host(home):
    site = Site(home)
    site.run("capture", "before.zip")
    result = site.run("diff", "before.zip")
    assert (result.returncode, "NO CHANGE" in result.stdout) == (0, True)
    site.set_down()
    result = site.run("diff", "before.zip", "live")
    assert (result.returncode, "CANNOT TELL" in result.stdout) == (3, True)
    site.set_down(False)
    site.set_faulty()
    code, diff = site.json("diff", "before.zip")
    assert (code, [(it["change"], it["says"]) for it in diff["devices"]]) == (1, [("health", "needs a reset -> ok")])
    assert [it["change"] for it in valid("diff", diff)["findings"]] == ["cleared"]
    assert "BEFORE is dated later" in gpudrift("diff", "before.zip", "before.zip", "--as-of", "2020-01-01").stderr


def test_anonymized_captures_compare_only_under_one_key(home):
    saved = demo.generate(4).save(home / "saved")
    for name, state in (("a.zip", "ours"), ("b.zip", "ours"), ("c.zip", "theirs")):
        gpudrift("capture", name, "--anonymize", "--from", saved, env={"GPUDRIFT_STATE_DIR": state})
    assert gpudrift("diff", "a.zip", "b.zip").returncode == 0
    for other, says in (("c.zip", "different keys"), (saved, "only one side")):
        result = gpudrift("diff", "a.zip", other)
        assert (result.returncode, says in result.stderr) == (2, True)
