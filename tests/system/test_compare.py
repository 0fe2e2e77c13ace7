"""`vigil compare`, and `vigil diff` with several runs a side. tests/unit/comparing.c has the
statistics."""

import json
import shutil
import signal
import stat

import pytest
from made_up import HEAP, file_with, pprof, refusal, ticks
from support import MIB, MS, VIGIL, build, finish, fresh, host, near, record, run, start, wait_until


def runs(*hot, cold=1000, name="hot"):
    return [pprof([(f"main;{name}", ticks(n)), ("main;cold", ticks(cold))], period=MS) for n in hot]


def diff(old, new, *words, status=0):
    return run(VIGIL, "diff", *words, *old, "--vs", *new, status=status).out


STEADY, VARIED = (990, 1000, 1010, 1000), (500, 1500, 700, 1300)


@pytest.mark.parametrize(
    "new, status, word",
    [
        (STEADY, 0, "OK"),
        ((490, 500, 510), 0, "OK"),
        ((1390, 1400, 1410), 1, "FAIL"),
        ((900, 1900, 1400), 3, "cannot tell"),
        ((1400,), 1, "FAIL"),
    ],
)
def test_several_runs_give_one_of_three_verdicts(new, status, word):
    out = diff(runs(*STEADY), runs(*new), "--fail-over", "10%", status=status)
    assert f"\n{word}: CPU time" in out and "95% interval" in out
    assert ("CPU time fell (-25.0%" in out) == (new[0] == 490)
    assert ("runs a side would probably settle it" in out) == (status == 3)


def test_a_change_is_judged_by_how_much_the_runs_vary():
    def compared(old):
        return json.loads(diff(runs(*old), runs(*(n + 300 for n in old), 1300), "--json"))

    steady, varied = compared(STEADY), compared(VARIED)
    for result in (steady, varied):
        assert result["runs"] == {"old": 4, "new": 5}
        assert (result["total"]["before"], result["total"]["after"]) == (2000 * MS, 2300 * MS)
        assert result["relative"]["low"] < 0.15 < result["relative"]["high"]
    assert [row["name"] for row in steady["rows"] if row["self"]["real"]] == ["hot"]
    assert steady["total"]["real"] and not varied["total"]["real"]
    assert not any(row[key]["real"] for row in varied["rows"] for key in ("self", "total"))


def test_one_run_a_side_admits_what_it_does_not_know():
    def verdict(count):
        old, new = (pprof([("main", ticks(count))]) for _ in range(2))
        out = run(VIGIL, "diff", "--fail-over", "10%", old, new).out
        assert "variation between runs is unknown; `vigil compare`" in out
        return out

    assert "\nOK: " in verdict(1000)
    assert "\ncannot tell: " in verdict(10) and "OK" not in verdict(10)


def test_options_may_stand_anywhere_among_the_runs():
    (a, b), (c, d, e) = runs(1, 2), runs(3, 4, 5)
    out = run(VIGIL, "diff", a, "--focus", "hot", b, "--vs", c, "--json", d, "-n", "1", e).out
    assert json.loads(out)["runs"] == {"old": 2, "new": 3}
    assert "--vs" in refusal("diff", a, b, c)
    assert "--vs" in refusal("diff", a, b, "--vs")
    assert "same run" in refusal("diff", "--fail-over", "1%", a, a, "--vs", c, d)


def test_a_function_may_be_missing_from_some_runs():
    old = runs(*STEADY[:3]) + runs(1000, name="other")
    rows = json.loads(diff(old, runs(*STEADY), "--json", "--focus", "hot"))["rows"]
    assert [row["self"]["before"] for row in rows if row["name"] == "hot"] == [750 * MS]


def test_a_change_in_system_code_counts_for_the_function_that_called_it():
    def side(**leaves):
        trunk = "main;serve;look_up;std::map<int>::find"
        return [
            pprof([(f"{trunk};__{name}", ticks(n + wobble)) for name, n in leaves.items()])
            for wobble in (-3, 0, 3)
        ]

    old, new = side(memcmp=900), side(less=300, right=100)
    first = json.loads(diff(old, new, "--json"))["rows"][0]
    assert first["name"] == "look_up"
    assert (first["own"]["change"], first["self"]["change"]) == (-500 * MS, 0)
    assert "old own" in diff(old, new) and "old self" in diff(old, new, "--system")
    for words in (["--system"], ["--sort", "self"]):
        assert json.loads(diff(old, new, "--json", *words))["rows"][0]["name"] == "__memcmp"
    diff(old, new, "-o", page := fresh(".html"))
    cause = '"name":"look_up","under":"serve","inside":"std::map<int>::find","isTotal":false'
    assert f'"causes":[{{{cause}}}]' in page.read_text()


def test_names_stay_text_in_markdown():
    out = diff(runs(*STEADY), runs(*STEADY, name="a|`b`<i>"), "--markdown", "--fail-over", "9%")
    assert out.startswith("### OK: ") and "| `` a\\|`b`<i> `` |\n" in out


def test_a_picture_names_the_program_and_pairs_programs_of_different_names():
    def side(name):
        program = shutil.copy(build("job"), fresh(name))
        return record("sh", "-c", f"{program} 100; true", options="--cpu").folder

    old, new = side("old"), side("new")
    svg = run(VIGIL, "diff", old, new, "-o", "-").out
    assert "new, before and after</title>" in svg and svg.count("<title>work (") == 1


def test_the_page_has_source_text_unless_either_run_forbids_it():
    def has_text(*words):
        run(VIGIL, "diff", *words, "-o", page := fresh(".html"))
        return "burn(ns)" in page.read_text()

    plain, private = (record(build("job"), 100, options=o).folder for o in ("", "--no-source"))
    assert has_text(plain, plain)
    assert not has_text("--no-source", plain, plain) and not has_text(private, plain)


def test_an_arena_that_changes_hands_is_no_change():
    def heaps(arenas, buffer):
        label = {"arena_bytes": str(MIB)}
        samples = [(f"main;{name}", (n, n * MIB, n, n * MIB), label) for name, n in arenas.items()]
        return [
            pprof([*samples, ("main;read", (1, buffer, 1, buffer))], types=HEAP) for _ in range(4)
        ]

    old = heaps({"load": 30, "parse": 1, "read": 3, "index": 2}, MIB)
    new = heaps({"load": 30, "greet": 1, "read": 3, "index": 22}, 2 * MIB)
    rows = json.loads(diff(old, new, "--json"))["rows"]
    assert {row["name"] for row in rows if row["own"]["real"]} == {"index", "read"}


def compare(*words, status=0, under=(), folder=None):
    folder = folder or fresh()
    result = run(*under, VIGIL, "compare", "-o", folder, *words, status=status)
    result.folder = folder
    return result


def test_a_regression_is_found_explained_and_kept():
    job = build("job")
    result = compare("--fail-over", "10%", "--json", f"{job} 10", f"{job} 70", status=1)
    answer, folder = json.loads(result.out), result.folder
    cpu, pairs = answer["measures"]["cpu"], answer["runs"]["old"]
    assert (answer["verdict"], answer["stopped"]) == ("over", "clear") and pairs < 50
    assert cpu["after"] - cpu["before"] == near(60 * MS, 0.1) and cpu["real"]
    assert cpu["relative"]["low"] < cpu["relative"]["change"] < cpu["relative"]["high"]
    assert "work" in (answer["causes"]["cpu"][0][key] for key in ("name", "under"))
    assert "pair 1 of up to 50" in result.err
    assert (folder / "change.json").read_text() == result.out
    assert (folder / "change.md").read_text().startswith("### FAIL: CPU time grew")
    assert "<title>job, before and after" in (folder / "change.svg").read_text()
    assert "<title>job, before and after" in (folder / "change.html").read_text()
    assert stat.S_IMODE((folder / "change.html").stat().st_mode) == 0o600

    old, new = (sorted(folder.glob(f"{side}-*")) for side in ("old", "new"))
    assert len(old) == len(new) == pairs
    assert "FAIL" in diff(old, new, "--fail-over", "10%", "--focus", "work", status=1)
    assert "job exited with status 0" in run(VIGIL, "report", old[0]).out


def test_a_wait_explains_elapsed_time():
    words = ["--runs", "5", "--json", "--judge", "elapsed", "--fail-over", "10%"]
    answer = json.loads(compare(*words, "true", "sleep 0.4", status=None).out)
    assert answer["judged"] == "elapsed" and answer["measures"]["elapsed"]["after"] > 400 * MS
    [sleep] = [row for row in answer["causes"]["waits"] if row["name"].startswith("[sleep]")]
    assert sleep["self"]["before"] == 0 and sleep["self"]["after"] > 200 * MS
    assert not any(row["name"].startswith("[child") for row in answer["causes"]["waits"])


def test_allocations_can_be_judged_by_any_user():
    old = str(build("few_blocks"))
    new = f"{old}; {old}"
    words = ["--runs", "2", "--heap-rate", "1", "--judge", "allocations", "--fail-over", "1%"]
    result = compare(*words, "-q", old, new, status=1, under=host("no-perf"))
    assert "FAIL: allocations grew" in result.out and "exact" in result.out and result.err == ""


def test_the_order_is_balanced_and_each_run_is_prepared():
    log = fresh()
    commands = [f"printf {letter} >>{log}; echo noise; echo noise >&2" for letter in "ON"]
    result = compare("--runs", "6", "--prepare", f"printf . >>{log}", *commands)
    text = log.read_text()
    assert (
        text[::2] == "." * 14 and text[1:4:2] == "ON" and "\nnoise" not in result.out + result.err
    )
    assert all(text[1::2][at : at + 4] in ("ONNO", "NOON") for at in (2, 6, 10))


def test_too_few_runs_cannot_tell_and_say_what_would_help():
    job, flag = build("job"), fresh()
    uneven = f"if rm {flag}; then {job} 80; else touch {flag}; fi"
    result = compare("--max-time", "1ms", "--fail-over", "10%", f"{job} 20", uneven, status=3)
    assert "2 pairs of runs, until the time was up" in result.out
    assert "cannot tell: " in result.out and "Runs vary by" in result.out


def test_a_command_that_fails_is_an_error_whenever_it_does():
    flag = fresh()
    early = compare("true", "echo oh no >&2; exit 4 # --password=hunter2", status=2)
    assert "| oh no" in early.err and "the new command exited with status 4" in early.err
    assert "hunter2" not in early.err and not early.folder.exists()
    late = compare(f"test -e {flag} && kill -SEGV $$; touch {flag}", "true", status=2)
    assert "the old command was killed by SIGSEGV" in late.err and "old-01" in late.err
    assert early.out == late.out == ""


def test_a_heap_that_is_not_seen_is_not_judged():
    words = ["--no-agent", "--runs", "2", "true", "true"]
    assert "peak heap: unknown; Vigil did not record" in compare(*words).out
    assert "cannot judge" in compare("--judge", "peak", "--fail-over", "1%", *words, status=2).err


def test_a_second_comparison_sets_the_first_aside_and_leaves_other_files():
    folder = compare("--runs", "3", "true", "true # --token=hunter2").folder
    assert not any(b"hunter2" in path.read_bytes() for path in folder.glob("change.*"))
    mine = file_with("mine", folder / "change.md")
    compare("false", "true", folder=folder, status=2)
    assert (folder / "old-03/cpu.pprof").exists()
    assert "vigil-change.md" in compare("--runs", "2", "true", "true", folder=folder).err
    assert sorted(path.name for path in folder.glob("old-*")) == ["old-01", "old-02"]
    assert (folder / "previous/old-03/cpu.pprof").exists() and mine.read_text() == "mine"


def test_a_signal_ends_the_command_and_reports_the_whole_pairs():
    folder, count = fresh(), fresh()
    command = f"echo >>{count}; test $(wc -l <{count}) -lt 4 || exec sleep 600"
    child = start(VIGIL, "compare", "-o", folder, "true", command)
    wait_until(lambda: count.exists() and count.read_text() == "\n" * 4)
    child.terminate()
    assert "2 pairs of runs, until interrupted" in finish(child, -signal.SIGTERM).out
    assert not list(folder.glob("*-03"))


@pytest.mark.parametrize(
    "words, cause",
    [
        (["true"], "two commands"),
        (["--runs", "1", "true", "true"], "from 2"),
        (["--judge", "speed", "true", "true"], "cpu, elapsed"),
        (["--hz", "0", "true", "true"], "--hz"),
        (["--json", "--markdown", "true", "true"], "choose one"),
    ],
)
def test_bad_arguments_are_refused(words, cause):
    assert cause in refusal("compare", *words)
