"""top, list, diff and merge, and the command line itself."""

import json
import os
import pty
import re
import subprocess
import time

import pytest
from made_up import HEAP, WALL, file_with, folded, pprof, refusal, ticks, top
from pprof_file import Profile
from support import MIB, MS, VIGIL, build, fresh, record, run

SERVER = {"process": "server", "pid": 10, "thread": "main", "tid": 10}
WORKER = {"process": "server", "pid": 10, "thread": "worker", "tid": 11, "tenant": "a"}
CLIENT = {"process": "client", "pid": 20, "thread": "main", "tid": 20}
HOSTILE = '\x1b[2J<b>"&\n=\udcff'


@pytest.fixture(scope="module")
def folder():
    path = fresh()
    samples = [
        ("main@m.c:1;walk@w.c:5;walk@w.c:5;visit@w.c:20", ticks(50), SERVER),
        ("main@m.c:1;walk@w.c:7", ticks(20), WORKER),
        ("main@m.c:2;visit@w.c:21", ticks(25), CLIENT),
        ("[kernel]", ticks(5), CLIENT),
    ]
    pprof(samples, path / "cpu.pprof")
    pprof([("main;nap", ticks(7), {"state": "sleep"})], path / "wall.pprof", types=WALL)
    pprof([("main;keep", [4, 400, 1, 100])], path / "mem.pprof", types=HEAP)
    return path


def counts(*words):
    return top("--type", "samples", *words)


def test_top_counts_recursion_once(folder):
    assert counts(folder) == {
        "visit": (75, 75),
        "walk": (20, 70),
        "[kernel]": (5, 5),
        "main": (0, 95),
    }
    lines = run(VIGIL, "top", "-n", "1", folder).out.splitlines()
    assert lines[0].endswith("cpu.pprof: 100 ms of CPU time, 100 samples")
    assert " ".join(lines[3].split()) == "75.0 ms 75.0% 75.0 ms 75.0% visit w.c:20"
    assert "and 3 more" in lines[4]
    assert next(iter(counts("--sort", "total", folder))) == "main"


@pytest.mark.parametrize(
    "by, rows",
    [
        ("process", {"server": 70, "client": 30}),
        ("tid", {"10 main": 50, "20 main": 30, "11 worker": 20}),
        ("tenant", {"(none)": 80, "a": 20}),
        ("file", {"w.c": 95, "[kernel]": 5, "m.c": 0}),
        ("module", {"app": 95, "[kernel]": 5}),
    ],
)
def test_top_groups(folder, by, rows):
    assert {name: cost[0] for name, cost in counts("--by", by, folder).items()} == rows


def test_top_by_line(folder):
    rows = json.loads(run(VIGIL, "top", "--json", "--by", "line", folder).out)["rows"]
    assert [(row["line"], row["total"] // MS) for row in rows if row["name"] == "walk"] == [
        (7, 20),
        (5, 50),
    ]


@pytest.mark.parametrize(
    "filters, total",
    [
        ("--process server", 70),
        ("--process 20", 30),
        ("--thread main --process server", 50),
        ("--thread 11 --thread 20", 50),
        ("--thread m*n --process server", 50),
        ("--thread 1*", 0),
        ("--label tenant!=a", 80),
        ("--focus walk --focus visit", 50),
        ("--focus ^(walk|visit)$", 95),
        ("--ignore [kernel]", 95),
        ("--focus main --ignore walk", 25),
    ],
)
def test_filters(folder, filters, total):
    assert sum(cost[0] for cost in counts(*filters.split(), folder).values()) == total


def test_a_filter_that_matches_nothing_says_what_there_is(folder):
    assert "there are main, worker" in run(VIGIL, "top", "--thread", "wroker", folder).err


def test_callers_and_callees(folder):
    [row] = json.loads(run(VIGIL, "top", "--json", "--callers", "walk", folder).out)["rows"]
    assert row["callers"] == [{"name": "main", "value": 70 * MS}]
    assert row["callees"] == [{"name": "visit", "value": 50 * MS}]
    assert "called by 50.0 ms 66.7% walk 25.0 ms 33.3% main" in " ".join(
        run(VIGIL, "top", "--callers", "visit", folder).out.split()
    )


def test_a_folder_stands_for_its_profiles(folder):
    assert top("--wall", folder)["nap"] == (7 * MS, 7 * MS)
    assert top("--heap", folder)["keep"] == (100, 100)
    here = fresh()
    here.mkdir()
    pprof([("only", [1, 1, 1, 1])], here / "vigil-out/mem.pprof", types=HEAP)
    (here / "vigil-out/latest").symlink_to(".")
    assert "only" in run(VIGIL, "top", cwd=here).out


@pytest.mark.parametrize(
    "words, advice",
    [
        ("tpo DIR", "did you mean `vigil top`"),
        ("record ./program", "did you mean `vigil run`"),
        ("-V", "--version"),
        ("list DIR visit", "`vigil list visit /"),
        ("top --focsu x DIR", "did you mean --focus"),
        ("top DIR --by", "needs a value"),
        ("top DIR --focus --wall", "--focus needs a value before --wall"),
        ("report --from 1 -o -q DIR", "-o needs a value before -q"),
        ("top --gpu DIR", "it has --cpu --wall --heap"),
        ("top --cpu --wall DIR", "choose one"),
        ("top --type space DIR", "it has samples, cpu"),
        ("top --type alloc_space DIR", "--heap"),
        ("top --heap DIR/cpu.pprof", "a file of another kind"),
        ("top --by colour DIR", "tenant"),
        ("top --label state DIR", "KEY=VALUE"),
        ("top -n many DIR", "whole number"),
        ("top DIR/missing", "No such file"),
        ("list visti DIR", "did you mean visit"),
        ("flame DIR -o DIR/x.png", "name a file.svg"),
        ("flame DIR -o DIR/x.dot", "name a file.svg"),
        ("graph DIR -o DIR/x.PDF", "name a file.svg"),
        ("diff --json DIR DIR -o DIR/x.json", "name a file.svg"),
        ("diff DIR", "two profiles"),
        ("diff --fail-over 0.1 DIR DIR", "write 0.1% or 10%"),
        ("diff DIR DIR/mem.pprof", "compare one kind"),
        ("merge -o DIR/all DIR DIR/wall.pprof", "one kind at a time"),
    ],
)
def test_mistakes_get_advice(folder, words, advice):
    assert advice in refusal(*words.replace("DIR", str(folder)).split())


def test_a_value_like_an_option_is_joined_to_its_own():
    path = pprof([("-negate", ticks(1)), ("other", ticks(2))])
    assert counts("--focus=-negate", path) == {"-negate": (1, 1)}


def test_every_command_has_help_with_examples():
    overview = run(VIGIL, "--help").out
    commands = re.findall(r"^  (\w+) ", overview.split("Commands:")[1].split("Examples")[0], re.M)
    assert {"top", "list", "flame", "graph", "diff", "merge", "convert"} <= set(commands)
    for command in commands:
        text = run(VIGIL, command, "--help").out
        assert f"vigil {command}" in text.split("Example")[1]
        assert max(map(len, text.splitlines())) <= 100


def test_attach_offers_nothing_that_needs_a_preloaded_agent():
    for option in "--gpu", "--no-agent":
        assert option in run(VIGIL, "run", "--help").out
        assert option not in run(VIGIL, "attach", "--help").out


def on_terminal(*words, **env):
    ours, theirs = pty.openpty()
    subprocess.run([VIGIL, *words], stdout=theirs, env={"COLUMNS": "72", **env}, check=True)
    text = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    return text


def test_a_terminal_gets_colour_and_names_that_fit():
    name = "store::Table<std::pair<unsigned long, std::basic_string<char>>>::insert"
    path = pprof([(name, ticks(1))])
    assert "\x1b[" in on_terminal("top", path)
    plain = on_terminal("top", path, NO_COLOR="1")
    assert "\x1b" not in plain and "store::Table<std::pair<…>>::insert" in plain
    assert max(map(len, plain.splitlines()[1:])) <= 72
    assert name in run(VIGIL, "top", path).out


def test_names_stay_text_in_the_terminal():
    path = pprof([(f"{HOSTILE}@{HOSTILE}:1", ticks(1), {"thread": HOSTILE})])
    other = pprof([("plain", ticks(1))])
    for words in (
        ["top"],
        ["top", "--by", "thread"],
        ["top", "--callers", "<b>"],
        ["top", "--thread", "nobody"],
        ["list", "<b>"],
        ["diff", other],
    ):
        result = run(VIGIL, *words, path)
        assert "\x1b" not in result.out + result.err
        assert '\\x1b[2J<b>"&\\n=\ufffd' in result.out + result.err
    assert list(top(path)) == [HOSTILE.replace("\udcff", "\ufffd")]


def test_list_shows_costs_beside_source_and_notices_changes():
    source = file_with("".join(f"\tline {n}\n" for n in range(1, 100)), fresh() / "w.c")
    os.utime(source, (0, time.time() - 60))
    samples = [("walk@/built/here/w.c:5", ticks(3)), ("walk@/built/here/w.c:80;walker", ticks(1))]
    path = pprof(samples, time=time.time_ns() - 30 * 10**9)
    assert "--source DIR" in run(VIGIL, "list", "walk", path).out

    result = run(VIGIL, "list", "--source", source.parent, "walk", path)
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert {"3.00 ms 3.00 ms 5 line 5", ". . 6 line 6", "...", ". 1.00 ms 80 line 80"} <= set(lines)
    assert "line 40" not in result.out and "walker" not in result.out and result.err == ""

    source.touch()
    assert "has changed" in run(VIGIL, "list", "--source", source.parent, "walk", path).err


def cpu(hot, cold=1000, **header):
    return pprof([("main;hot", ticks(hot)), ("main;cold", ticks(cold))], **header)


def test_diff_marks_noise():
    lines = run(VIGIL, "diff", cpu(1000), cpu(1500, 1010)).out.splitlines()
    assert lines[2] == "Change: +510 ms (+25.5%)"
    assert lines[5].split() == ("1.00 s 1.50 s +500 ms " * 2 + "hot").split()
    assert lines[6].split() == ("1.00 s 1.01 s +10.0 ms ~ " * 2 + "cold").split()


@pytest.mark.parametrize(
    "old, new, words, status",
    [
        ((1000, 1000), (1150, 1000), [], 0),
        ((1000, 1000), (1250, 1000), [], 1),
        ((1000, 1000), (1150, 1000), ["--focus", "hot"], 1),
        ((1000, 1000), (500, 1000), [], 0),
        ((2, 1), (3, 2), [], 0),
        ((1000, 1000), (0, 0), [], 2),
        ((1000, 1000), (1000, 1000), ["--focus", "typo"], 2),
    ],
)
def test_the_gate_fails_only_on_real_growth(old, new, words, status):
    result = run(VIGIL, "diff", "--fail-over", "10%", *words, cpu(*old), cpu(*new), status=None)
    assert result.status == status, result


def test_a_saved_file_is_compared_with_its_kind_in_a_folder(folder):
    saved = pprof([("main;keep", [1, 40, 1, 40])], types=HEAP)
    total = json.loads(run(VIGIL, "diff", "--json", "--heap", saved, folder).out)["total"]
    assert (total["before"], total["after"]) == (40, 100)


def test_heap_noise_follows_the_sampling_rate():
    def grew(period):
        old, new = (
            pprof([("keep", [1, n * MIB, 1, n * MIB])], types=HEAP, period=period) for n in (2, 3)
        )
        return json.loads(run(VIGIL, "diff", "--json", old, new).out)["total"]["real"]

    assert grew(1) and grew(4096) and not grew(MIB // 2)


def test_diff_matches_a_rebuilt_and_renamed_program():
    def names(build_id):
        old = pprof([("f.isra.0;old+0x10", ticks(1))], program="/old", build_id="aa")
        new = pprof([("f.part.3;new+0x10", ticks(1))], program="/new", build_id=build_id)
        return {
            row["name"] for row in json.loads(run(VIGIL, "diff", "--json", old, new).out)["rows"]
        }

    assert names("aa") == {"f", "new+0x10"}
    assert names("bb") == {"f", "new (unnamed code)"}


def test_merging_many_runs_keeps_one_sample_for_each_stack():
    runs = [
        pprof([("main;work", ticks(2), {"pid": n, "rank": str(n % 2)})], base=n << 24)
        for n in range(1, 1001)
    ]
    run(VIGIL, "merge", "-o", out := fresh(), *runs)
    assert [(s.labels, s.values) for s in Profile(out).samples] == [
        ({"rank": "1"}, ticks(1000)),
        ({"rank": "0"}, ticks(1000)),
    ]
    run(VIGIL, "merge", "--keep-ids", "--drop-label", "rank", "-o", out, *runs[:2])
    assert [s.labels for s in Profile(out).samples] == [{"pid": 1}, {"pid": 2}]


def test_merging_converts_units_and_keeps_shared_types():
    coarse = pprof([("work", [1, 5])], types=("calls/count", "cpu/milliseconds"))
    result = run(VIGIL, "merge", "-o", out := fresh(), coarse, pprof([("work", ticks(2))]))
    assert Profile(out).types == ["cpu"] and "sample types" in result.err
    assert folded(out) == f"work {7 * MS}\n"


@pytest.mark.parametrize(
    "pattern, total",
    [
        ("alloc", 1),
        ("std::vector::push_back", 6),
        ("…vector<…>::push_back", 6),
        ("vector<long", 4),
        ("operator[]", 8),
        ("operator()", 16),
    ],
)
def test_template_arguments_match_only_when_asked_for(pattern, total):
    name = "std::vector<{0}, std::allocator<{0}> >::push_back".format
    names = ["malloc", name("int"), name("long"), "Table<int>::operator[]", "F::operator()"]
    path = pprof([(each, ticks(1 << n)) for n, each in enumerate(names)])
    assert sum(cost[0] for cost in counts("--focus", pattern, path).values()) == total


def test_unsampled_time_is_not_taken_for_noise():
    old, new = (
        pprof([("main", ticks(2)), ("[unsampled]", [0, n * MS])], period=MS) for n in (500, 700)
    )
    assert "FAIL" in run(VIGIL, "diff", "--fail-over", "10%", old, new, status=1).out


def test_a_change_of_less_than_a_sample_is_noise():
    old, new = (pprof([("[unsampled]", [0, n * MS])], period=2 * MS) for n in (1, 2))
    assert "within sampling noise" in run(VIGIL, "diff", "--fail-over", "10%", old, new).out


def test_a_real_run_lists_its_source():
    listing = run(VIGIL, "list", "heavy", record(build("split"), options="--cpu").folder)
    [line] = [line for line in listing.out.splitlines() if "burn(300 * MS)" in line]
    assert float(re.search(r"([\d.]+) s ", line)[1]) == pytest.approx(1.2, rel=0.1)
    assert listing.err == ""
