"""Flame graphs and call graphs as files. tests/browser clicks through them."""

import os
import random
import shutil
import signal
from xml.etree import ElementTree

import pytest
from made_up import WALL, file_with, pprof, refusal, ticks
from support import VIGIL, fresh, run

HOSTILE = '</text>]]>&amp"\\N\x01\ufffe\udcff'


def draw(command, *words, **how):
    run(VIGIL, command, *words, "-o", path := fresh(".svg"), **how)
    return ElementTree.parse(path).getroot()


def texts(element):
    return [text.text for text in element.findall(".//{*}text") if text.get("class") != "figure"]


def frames(svg):
    """{label: (class, width)}"""
    return {
        texts(frame)[0]: (frame.get("class"), round(float(frame.find("{*}rect").get("width")) + 1))
        for frame in svg.find("{*}g[@id='frames']")
        if texts(frame)
    }


def fake_dot(script):
    """An environment in which `dot` is this script."""
    path = file_with(f"#!/bin/sh\n{script}\n", fresh() / "dot")
    path.chmod(0o755)
    return {"PATH": f"{path.parent}:{os.environ['PATH']}"}


def test_wall_frames_take_the_colour_of_their_state():
    samples = [
        ("main;nap", ticks(50), {"state": "sleep"}),
        ("main;work", ticks(25), {"state": "running"}),
        ("[truncated];wait", ticks(25), {"state": "lock"}),
    ]
    svg = draw("flame", pprof(samples, types=WALL))
    assert frames(svg) == {
        "all": ("root", 1168),
        "main": ("sleep mixed", 876),
        "nap": ("sleep", 584),
        "work": ("running", 292),
        "[truncated]": ("unseen", 292),
        "wait": ("lock", 292),
    }
    assert {"running 25.0%", "sleep 50.0%", "lock 25.0%"} <= set(texts(svg))


def test_an_inverted_graph_joins_leaves():
    svg = draw("flame", "--inverted", file_with("a;copy 1\nb;copy 3\n"))
    assert [width for _, width in frames(svg).values()] == [1168, 1168, 876, 292]


@pytest.mark.parametrize("command", ["flame", "graph"])
def test_an_empty_profile_gives_a_picture_with_a_reason(command):
    svg = draw(command, pprof([]), env={"PATH": ""})
    assert "The profile has no samples of this type." in texts(svg)


@pytest.mark.parametrize("command", ["flame", "graph"])
def test_names_stay_text(command):
    svg = draw(command, "--title", "<&>", pprof([(HOSTILE, ticks(1))]))
    assert texts(svg)[0] == "<&>"
    assert any(text.startswith('</text>]]>&amp"\\N\\x01\\ufffe') for text in texts(svg))


def test_dot_source_keeps_names_as_text():
    run(VIGIL, "graph", pprof([('a"&lt\\N;b', ticks(1))]), "-o", path := fresh(".dot"))
    assert 'a"&lt\\N' in texts(ElementTree.fromstring(run("dot", "-Tsvg", path).out))


def test_pictures_of_100000_stacks_stay_small():
    chance = random.Random(1)
    names = [f"project::Module{n}<std::vector<int>>::function_{n}" for n in range(20_000)]
    lines = (
        f"main;{names[n % 7]};{names[n % 301]};{';'.join(chance.choices(names, k=3))} {1 + n % 9}\n"
        for n in range(100_000)
    )
    path = file_with("".join(lines))
    run(VIGIL, "flame", path, "-o", flame := fresh(".svg"))
    assert flame.stat().st_size < 4_000_000
    assert frames(ElementTree.parse(flame).getroot())["main"][1] == 1168
    assert len(draw("graph", path).findall(".//{*}text[@class='name']")) <= 40


def test_a_call_graph_passes_over_functions_that_only_pass_cost_on():
    svg = draw("graph", "--nodes", "3", file_with("main;a;b;c;hot 6\nmain;warm 4\n"))
    edges = {
        edge.find("{*}title").text: "indirect" in edge.get("class")
        for edge in svg.findall(".//{*}path/..")
    }
    assert edges == {"main → hot: 6": True, "main → warm: 4": False}


def test_trouble_with_graphviz_is_one_line():
    words = ["graph", file_with("a;b 1\n"), "-o", out := fresh(".svg")]
    assert "install the package graphviz" in refusal(*words, env={"PATH": "/nowhere"})
    assert "status 3: broken" in refusal(*words, env=fake_dot("echo broken >&2; exit 3"))
    assert not out.exists()


def test_profilers_of_vigil_do_not_reach_its_tools():
    seen = fresh()
    stray = f"kill -{signal.SIGPROF:d} $$ $PPID"
    inherited = {"LD_PRELOAD": "libm.so.6", "CPUPROFILE": "x", "HEAPPROFILE": "x", "VIGIL_X": "x"}
    env = fake_dot(f'env >{seen}; {stray}; exec {shutil.which("dot")} "$@"') | inherited
    assert "b" in texts(draw("graph", file_with("a;b 1\n"), env=env))
    assert not inherited.keys() & {line.split("=")[0] for line in seen.read_text().splitlines()}


def test_programs_and_labels_get_a_row_of_their_own():
    def labels(process, thread):
        return {"process": process, "thread": thread}

    path = pprof([("main", ticks(3), labels("cc", "t")), ("main", ticks(1), labels("ld", "t"))])
    assert texts(draw("flame", path))[-5:] == ["all", "cc", "main", "ld", "main"]
    assert list(frames(draw("flame", "--by", "thread", path))) == ["all", "t", "main"]
    assert list(frames(draw("flame", "--process", "cc", path))) == ["all", "main"]
