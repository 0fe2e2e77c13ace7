"""Reports lead with the user's own code, fold recursion, and keep long names apart."""

import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from made_up import HEAP, file_with, pprof, ticks
from support import MS, VIGIL, run

STRING = "std::string::_M_construct@/usr/include/c++/12/bits/basic_string.tcc:225"
INDEX = "app::storage::Index<std::basic_string<char, std::char_traits<char>>, std::vector<%s>>::put"


def rows(*words):
    return json.loads(run(VIGIL, "top", "--json", *words).out)["rows"]


def shown(*words, columns=100):
    return run(VIGIL, "top", *words, env={"COLUMNS": str(columns)}).out


def test_system_code_counts_for_its_caller():
    samples = [(f"main;load@m.cc:7;{STRING}", [1, 900] * 2), ("main;keep@m.cc:9", [1, 100] * 2)]
    path = pprof(samples, types=HEAP)
    first, second, *_ = rows(path)
    assert (first["name"], first["own"], first["self"], first["line"]) == ("load", 900, 0, 7)
    assert (second["name"], second["own"]) == ("keep", 100)
    assert re.search(
        r"own.*\n.*900 B.*load, mostly in std::string::_M_construct +m.cc:7", shown(path)
    )
    assert rows("--by", "line", path)[0]["line"] == 7
    for option in ("--system", "--sort=self"):
        assert rows(option, path)[0]["name"] == "std::string::_M_construct"


def test_a_stack_of_system_code_alone_counts_for_its_leaf():
    path = pprof([("_start;__run_exit_handlers", ticks(2)), ("[unsampled]", ticks(1))])
    assert [(row["name"], row["own"]) for row in rows(path)] == [
        ("__run_exit_handlers", 2 * MS),
        ("[unsampled]", MS),
        ("_start", 0),
    ]


def test_a_place_in_a_packages_own_file_names_the_package():
    path = pprof([("main@/a/app.py:1;match@/a/re/__init__.py:166", ticks(3))])
    assert "  re/__init__.py:166\n" in shown(path) and "  app.py:1\n" in shown(path)


def test_callers_pass_over_system_code():
    lock = "std::mutex::lock;__gthread_mutex_lock;pthread_mutex_lock"
    path = pprof([(f"main;save;{lock}", ticks(3)), (f"main;load;{lock}", ticks(1))])
    assert rows("--callers", "pthread_mutex_lock", path)[0]["callers"] == [
        {"name": "save", "value": 3 * MS, "through": "__gthread_mutex_lock"},
        {"name": "load", "value": MS, "through": "__gthread_mutex_lock"},
    ]
    assert rows("--system", "--callers", "pthread_mutex_lock", path)[0]["callers"] == [
        {"name": "__gthread_mutex_lock", "value": 4 * MS}
    ]


def test_an_address_comes_with_the_nearest_name():
    assert "libdb+0x20 < insert" in shown(file_with("main;insert;libdb+0x10;libdb+0x20 5\n"))


RECURSIVE = """_start;main;walk;walk;walk;visit 40
_start;main;walk;walk 10
_start;main;even;odd;even;odd;even;std::sort;std::swap 30
_start;main;rare 1
"""


def test_the_tree_folds_recursion_and_system_code():
    tree = [tuple(row.values()) for row in rows("--tree", file_with(RECURSIVE))]
    assert tree == [
        ("main", 0, 0, 81),
        ("walk", 1, 10, 50),
        ("visit", 2, 40, 40),
        ("even", 1, 0, 30),
        ("odd", 2, 0, 30),
        ("even", 3, 0, 30),
        ("std::sort", 4, 30, 30),
        ("rare", 1, 1, 1),
    ]
    text = shown("--tree", "-n", "3", "--system", file_with(RECURSIVE))
    assert re.search(r"  _start\n.*    main\n +50 61.7% +10      walk\n  and 7 smaller", text)


def test_a_flame_graph_folds_recursion_and_carries_shares():
    svg = run(VIGIL, "flame", "--fold-recursion", "-o", "-", file_with(RECURSIVE)).out
    frames = ElementTree.fromstring(svg).find("{*}g[@id='frames']")
    labels = [[text.text for text in frame.findall("{*}text")] for frame in frames]
    assert labels[3:5] == [["walk", "61.7%"], ["visit", "49.4%"]]


def test_instantiations_are_told_apart_and_can_be_pasted():
    path = pprof([(INDEX % "int", ticks(3)), (INDEX % "long", ticks(1))])
    for words in ([], ["--tree"]):
        names = re.findall(r"\S*put ‹\w+›", shown(*words, path, columns=66))
        assert [name.split()[1] for name in names] == ["‹int›", "‹long›"]
        assert [row["name"] for row in rows("--focus", names[1], path)] == [INDEX % "long"]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_call_graph_with_many_callees_fits_a_screen():
    stacks = "".join(f"main;dispatch;operation_number_{n} 10\n" for n in range(38))
    svg = ElementTree.fromstring(run(VIGIL, "graph", "-o", "-", file_with(stacks)).out)
    assert int(svg.get("width")) <= 1400 and len(svg.findall(".//{*}rect[@rx='5']")) == 40
