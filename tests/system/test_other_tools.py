"""The files of perf and Go, contention profiles, and the files that Vigil must refuse."""

import json
import shutil

import pytest
from made_up import field, file_with, folded, pprof_bytes, refusal, ticks, top
from support import MIB, MS, VIGIL, build, build_go, fresh, near, perf_works, run, short_split

PERF_SCRIPTS = {
    "usual": (
        "app 7 10.5: 1000 cpu-clock:ppp: \n\t11e5 leaf+0x75 (/a/app)\n\t1069 main+0x9 (/a/app)\n\n"
        "app 7 10.6: 500 cpu-clock:ppp: \n\t1069 main+0x9 (/a/app)\n\n",
        "main 500\nmain;leaf 1000\n",
    ),
    "old, with a header": (
        "# ========\n# captured on: today\n#\napp 7 cycles: \n\t4005 leaf (/a/app)\n\n",
        "leaf 1\n",
    ),
    "no call graph": (
        "     cc 7 [003] 1.5: 9 cpu_core/cycles/u: 55a1 parse+0x1 (/a/cc)\n"
        "     cc 7 [011] 1.6: 4 cpu_atom/cycles:u/: 55a1 parse+0x2 (/a/cc)\n",
        "parse 13\n",
    ),
    "odd names": (
        "tmux: pool 3 7/8 [001] 1.5: 2 cycles:P: \n"
        "\tffffffff81714af2 sys_read+0x6 ([kernel.kallsyms])\n"
        "\t12 f(int (*)(char)) const+0x1 (/a b/lib (1).so (deleted))\n"
        "\t13 [unknown] (/a/libz.so.1)\n\t0 [unknown] ([unknown])\n"
        "\t14 Ljava/io/File;::read(int) (/tmp/perf-7.map)\n",
        "Ljava/io/File:::read(int);[unknown];libz.so.1 (unnamed code);"
        "f(int (*)(char)) const;sys_read 2\n",
    ),
    "inlined, with lines": (
        "app 7 1.5: 3 cycles: \n\t11 burn+0x7\n  burn.h:74 (inlined)\n"
        "\t11 heavy+0x7 (/a/app)\n  app.c:7\n\t20 _start (/a/app)\n  app[20]\n",
        "_start;heavy;burn 3\n",
    ),
    "tracepoint": (
        "app 7 [001] 0.0: PERF_RECORD_COMM exec: app:7/7\n"
        "app 7 [001] 1.5: sched:sched_switch: prev_comm=app prev_pid=7\n\t12 nap (/a/app)\n\n",
        "nap 1\n",
    ),
    "few fields": ("app 7 \n\t12 nap\n\t13 main\n\napp 7 \n\t12 nap\n\t13 main\n", "main;nap 2\n"),
}


@pytest.mark.parametrize("form", PERF_SCRIPTS)
def test_perf_script_as_its_versions_and_options_print_it(form):
    text, stacks = PERF_SCRIPTS[form]
    result = run(VIGIL, "convert", "--to", "folded", file_with(text))
    assert (result.out, result.err) == (stacks, "")


def test_perfs_events_stay_apart_and_its_samples_keep_their_threads():
    text = "app 7/7 1.5: 2 faults: \n\t1 a (/app)\n\nio 2 7/8 1.6: 900 task-clock: \n\t2 b (/app)\n"
    path = file_with(text)
    assert (folded(path), folded("-t", "faults", path)) == ("b 900\n", "a 2\n")
    assert folded("--thread", "io 2", "--process", "app", path) == "b 900\n"
    assert "faults, cpu" in run(VIGIL, "top", path).err


def test_perf_data_is_read_through_perf():
    if not perf_works() or not shutil.which("perf"):
        pytest.skip("this host has no perf")
    options = ["-q", "-N", "-g", "-e", "task-clock", "-F", "499", "-o", data := fresh()]
    run("perf", "record", *options, short_split("-fno-omit-frame-pointer"))
    text = file_with(run("perf", "script", "-i", data).out)
    assert top(data) == top(text)
    # perf's clock counts what a hypervisor steals too.
    heavy, light = (top(data)[name][1] for name in ("heavy", "light"))
    assert heavy > 270 * MS and heavy / (heavy + light) == near(0.75, 0.1)
    piped = run("sh", "-c", f"cat {data} | {VIGIL} convert --to folded -").out
    assert piped == folded(data)
    assert "install it" in refusal("top", data, env={"PATH": "/nowhere"})


def test_go_text_profiles_agree_with_their_pprof_twins():
    (folder := fresh()).mkdir()
    run(build_go("profiles.go"), cwd=folder)
    for name, function in (("heap", "main.hold"), ("block", "main.fight"), ("mutex", "main.fight")):
        text, twin = (top(folder / f"{name}.{suffix}")[function][1] for suffix in ("txt", "pprof"))
        assert text == near(twin, 0.001) and twin
    assert top("--label", 'role=a "b"', folder / "goroutine.txt")["main.parked"][1] == 5
    listing = run(VIGIL, "list", "main.hold", folder / "heap.txt")
    assert "make([]byte" in listing.out and not listing.err
    assert "debug=1" in refusal("top", folder / "goroutine.dump")


GO_COUNTS = (
    'goroutine profile: total 2\n2 @ 0x11\n# labels: {"a":"b"}\n#\t0x10\tmain.f+0x1\t/f.go:3\n\n'
)
CONTENTION = (
    "--- contentionz 1 ---\ncycles/second = 2000000000\nsampling period = 10\n"
    "ms since reset = 3000\ndiscarded samples = 0\n  400 3 @ 0x400011 0x400021\n"
    "--- Memory map: ---\n00400000-00500000: /gone/app\n"
)


def test_contention_is_scaled_as_pprof_scales_it():
    path, theirs = file_with(CONTENTION), fresh()
    run("go", "tool", "pprof", "-proto", "-symbolize=none", "-output", theirs, path)
    for kind, value in (("delay", 2000), ("contentions", 30)):
        assert folded("-t", kind, path) == f"app+0x20;app+0x10 {value}\n"
        assert folded("-t", kind, theirs).endswith(f" {value}\n")


@pytest.mark.parametrize("figures", ["700 3", "7000 30"])
def test_a_go_mutex_profile_is_scaled_once(figures):
    header = "--- mutex:\ncycles/second=1000000000\nsampling period=10\n"
    path = file_with(f"{header}{figures} @ 0x11\n#\t0x10\tmain.f+0x1\t/f.go:3\n\n")
    assert folded(path) == "main.f 7000\n"


def test_a_linked_in_jemalloc_is_not_blamed():
    (folder := fresh()).mkdir()
    settings = f"prof:true,prof_final:true,lg_prof_sample:16,prof_prefix:{folder}/dump"
    run(build("memory", "-l:libjemalloc_pic.a", "-lm"), env={"MALLOC_CONF": settings})
    assert top(*folder.iterdir())["keep_small"][0] == near(64 * MIB, 0.2)


def with_patterns(stacks, drop, keep=""):
    content = pprof_bytes([(stack, ticks(1)) for stack in stacks], program=drop, build_id=keep)
    first = 5 + len({name for stack in stacks for name in stack.split(";")})
    return file_with(content + field(7, first) + field(8, first + 1 if keep else 0))


def test_drop_frames_cuts_where_pprof_cuts():
    stacks = ["main;grab(int);inner", "main;grab_kept;tc7;x", "tc1;main;work", "main;regrab"]
    path, theirs = with_patterns(stacks, r"grab.*|(?:tc\d)", "grab_k.*"), fresh()
    ours = folded("-t", "samples", path)
    assert ours == "main 1\nmain;grab_kept 1\nmain;regrab 1\ntc1;main;work 1\n"
    run("go", "tool", "pprof", "-proto", "-symbolize=none", "-output", theirs, path)
    assert folded("-t", "samples", theirs) == ours


@pytest.mark.parametrize("pattern", ["(" * 30 + "a" + ")+" * 30, "(a{999}){999}", "(a", r"(a*)\1"])
def test_a_costly_or_broken_drop_frames_is_passed_over(pattern):
    result = run(VIGIL, "top", "--json", with_patterns(["main;a"], pattern))
    assert "drop_frames" in result.err and len(json.loads(result.out)["rows"]) == 2


STRANGERS = {
    "callgrind": "version: 1\ncreator: callgrind-3\nevents: Ir\nfn=(1) main\n16 20\n+1 3\n",
    "massif": "desc: (none)\ncmd: ./app 5\ntime_unit: i\nsnapshot=0\n",
    "heaptrack": "v 10400 3\nX ./app 1\nI 1000 2\nt 1 0\n+ 0\n+ 1\n",
    "gprof": "Flat profile:\n\n 50.0 0.02 0.02 7208\n",
    "report of perf": "# Samples: 4K of event 'cycles'\n#\n  50.00%  app  app  [.] f  12\n",
    "bpftrace": "Attaching 1 probe...\n\n@[\n    work+12\n    main+9\n]: 41\n",
    "BCC": "    work\n    main\n    -                app (12)\n        41\n",
    "DTrace": "\n  app`work+0x12\n  app`main+0x9\n   41\n",
    "report of pprof": "Type: cpu\nShowing nodes accounting for 2s, 100% of 2s total\n",
    "threadz": "--- threadz 1 ---\n\n--- Thread 7f (name: main/12) stack: ---\n",
    "V8": '{"nodes":[{"id":1,"callFrame":{}}]}',
    "Chrome trace": '{ "traceEvents": []}',
    "Flight Recorder": "FLR\0\0\2\0\1",
    "not a profile": "Starting worker 1\nready\nStarting worker 2\n",
    "'requests: 5', is not like": "requests: 5\nerrors: 0\n",
    "line 1, 'main": "main    12    30\nwork     9    20\n",
}


@pytest.mark.parametrize("name", STRANGERS)
def test_another_format_is_refused_by_name(name):
    assert name in refusal("top", file_with(STRANGERS[name]))


def test_folded_stacks_may_look_like_anything():
    text = "events: 1;goroutine 1 [running]: 5\ngoos: linux;app 7 1.5: cycles: 3\n"
    assert folded(file_with("# Samples: 8 of event x\n" + text)) == text
