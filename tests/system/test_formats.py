"""Reading other profilers' files, bad files, and writing."""

import gzip
import os
import shutil
import struct
import zlib

import pytest
from made_up import field, file_with, folded, pprof, pprof_bytes, refusal, ticks, top
from pprof_file import Profile
from support import MIB, VIGIL, build, fresh, run

CLEAN = "main;café::run(int, char) 12\nmain;parse 3\nmain;parse;lex 30\n"
MAPS = b"00400000-00500000 r-xp 00001000 00:00 77 /gone/app\n"


def gperftools_cpu(records, layout="<Q"):
    words = [0, 3, 0, 10_000, 0]
    for count, *stack in records:
        words += [count, len(stack), *stack]
    return b"".join(struct.pack(layout, word) for word in [*words, 0, 1, 0]) + MAPS


def profile_with_gperftools(program):
    path = fresh()
    run(program, env={"LD_PRELOAD": "libprofiler.so.0", "CPUPROFILE": str(path)})
    return path


SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16be": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "utf-16 with half a pair": f"# \ud800{'x' * 40_000}\n{CLEAN}".encode("utf-16", "surrogatepass"),
    "comments": f"\n# run 7\n// again 8\n\n{CLEAN}\n\n".encode(),
    "tabs": CLEAN.replace(" 3", "\t3").replace("\n", " \n  ").encode(),
    "no last line end": CLEAN.strip().encode(),
    "whole decimals": CLEAN.replace("\n", ".0\n").encode(),
    "repeated stacks": CLEAN.replace("lex 30", "lex 10\nmain;parse;lex_[i] 20").encode(),
    "gzipped": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_folded_stacks_as_people_save_them(form):
    result = run(VIGIL, "convert", "--to", "folded", file_with(SAVED[form]))
    assert (result.out, result.err) == (CLEAN, "")


def test_another_encoding_loses_accents_and_no_counts():
    saved = CLEAN.replace(" 30", "\xa030").encode("cp1252")
    assert run(VIGIL, "convert", "--to", "folded", file_with(saved)).out == CLEAN.replace(
        "é", "\ufffd"
    )


@pytest.mark.parametrize(
    "content, stacks, warning",
    [
        ("Title\na;b 1\n", "a;b 1\n", "from line 1: 'Title'"),
        ("a;b 1\na;c", "a;b 1\n", "cut short"),
        ("a 0.25\nb 2\n", "a 250\nb 2000\n", "thousandths"),
        ("a 1 2\nb 3 4\n", "a 2\nb 4\n", "two numbers"),
    ],
)
def test_doubtful_folded_stacks_come_with_a_warning(content, stacks, warning):
    result = run(VIGIL, "convert", "--to", "folded", file_with(content))
    assert result.out == stacks and warning in result.err


WHOLE = pprof_bytes([("main;work", ticks(3))])
BAD = {
    "0 bytes": (b"", "crashed, was killed"),
    "cut gzip": (gzip.compress(WHOLE)[:-20], "cut short"),
    "cut pprof": (WHOLE[:-3], "cut short"),
    "damaged gzip": (gzip.compress(WHOLE)[:-8] + bytes(8), "damaged"),
    "joined": (gzip.compress(pprof_bytes([], time=1)) * 2, "vigil merge"),
    "missing location": (WHOLE + field(2, field(1, 99)), "lacks a location"),
    "absurd pprof": (pprof_bytes([("a", [1, 1 << 61]), ("b", [1, 1 << 61])]), "absurd"),
    "deep pprof": (WHOLE + field(2, field(1, b"\1" * 70_000)), "65,536"),
    "cut gperftools": (gperftools_cpu([(1, 0x400010)])[:64], "cut short"),
    "absurd gperftools": (gperftools_cpu([(1 << 60, 0x400010)]), "absurd"),
    "cut heap": (b"heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @ 0x40", "cut short"),
    "absurd folded": (b"a;b 1e30\n", "absurd"),
    "negative folded": (b"a;b 1\na;c -1\n", "line 2"),
    "thousands": (b"a;b 1,234\n", "ambiguous"),
    "deep folded": (b"a;" * 70_000 + b"a 1\n", "65,536"),
    "prose": (b"Dear reader,\nthis is a letter.\n", "not a profile"),
    "summary": (b'{\n  "version": 1,\n  "files": []\n}\n', "it is JSON"),
    "trace": (b'{"traceEvents":[]}', "it is JSON"),
    "program": (b"\x7fELF\2\1\1" + bytes(100), "vigil run"),
    "perf": (b"PERFILE2" + bytes(100), "perf script"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_file_gets_its_cause(fault):
    content, cause = BAD[fault]
    assert cause in refusal("top", file_with(content))


@pytest.mark.parametrize("level", [1, 9])
def test_a_gzip_bomb_is_refused_in_little_memory(level):
    packer = zlib.compressobj(level, wbits=31)
    start = packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)
    more = packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)
    bomb = file_with(start + more * 4000)
    assert "bomb" in run("prlimit", f"--as={200 * MIB}", VIGIL, "top", bomb, status=2).err


@pytest.mark.parametrize("layout", ["<Q", ">Q", "<I", ">I"])
def test_gperftools_cpu_files_of_any_machine(layout):
    records = [(3, 0x400010, 0x400010, 0x400021), (2, 0x400010, 0x400021)]
    path = file_with(gperftools_cpu(records, layout))
    assert folded(path) == "app+0x1020;app+0x1010 50000000\n"


def test_sampled_heaps_are_scaled_up():
    figures = "2: 1024 [0: 0]"
    text = f"heap profile: {figures} @ heap_v2/512\n{figures} @ 0x400011\nMAPPED_LIBRARIES:\n"
    assert top(file_with(text.encode() + MAPS)) == {"app+0x1010": (1619, 1619)}  # 1024/(1-1/e)


def test_gperftools_cpu_is_named_only_from_the_build_that_ran():
    program = shutil.copy(build("split"), fresh())
    path = profile_with_gperftools(program)
    rows = top(path)
    assert rows["heavy"][1] > rows["light_inlined"][1] > 0

    os.utime(program)
    result = run(VIGIL, "top", path)
    assert "heavy" not in result.out and "not the one that ran" in result.err
    program.unlink()
    assert "--binary" in run(VIGIL, "top", path).err
    assert top(path, "--binary", build("split")) == rows

    bare = fresh(".pprof")
    run(VIGIL, "convert", path, "-o", bare)
    assert top(bare, "--binary", build("split"))["heavy"] == rows["heavy"]


def test_gperftools_heap():
    prefix = fresh() / "dump"
    prefix.parent.mkdir()
    run(build("few_blocks"), env={"LD_PRELOAD": "libtcmalloc.so.4", "HEAPPROFILE": str(prefix)})
    last = max(prefix.parent.iterdir())
    assert top(last)["keep"] == (8 * MIB, 8 * MIB)
    assert top(last, "--type", "alloc_space")["churn"] == (100_000, 100_000)


def test_jemalloc_heap_is_charged_to_the_allocator_s_callers():
    prefix = fresh() / "dump"
    prefix.parent.mkdir()
    settings = f"prof:true,prof_final:true,lg_prof_sample:16,prof_prefix:{prefix}"
    run(build("memory"), env={"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": settings})
    rows = top(*prefix.parent.iterdir())
    assert rows["keep_small"][1] == pytest.approx(64 * MIB, rel=0.2)
    assert not any("jemalloc" in name or name == "malloc" for name in rows)


def with_one_vdso(rows):
    """The vdso has no file. Vigil names its code by address, and pprof all of it as one."""
    inside = {name: own for name, (own, _) in rows.items() if "[vdso]" in name}
    return {name: row for name, row in rows.items() if name not in inside}, sum(inside.values())


def test_go_reads_what_is_written_and_agrees():
    path, converted = profile_with_gperftools(build("split")), fresh(".pprof")
    run(VIGIL, "convert", path, "-o", converted)
    listing = run("go", "tool", "pprof", "-top", "-unit=ns", "-nodefraction=0", converted).out
    theirs = {
        words[5]: (int(words[0].strip("ns")), int(words[3].strip("ns")))
        for words in map(str.split, listing.split("cum%\n")[1].splitlines())
    }
    assert with_one_vdso(theirs) == with_one_vdso(top(path))
    rewritten = fresh()
    run("go", "tool", "pprof", "-proto", "-output", rewritten, converted)
    assert top(rewritten) == top(path)


def test_converting_keeps_lines_and_labels_and_demangles():
    labels = {"thread": "io", "tid": 7}
    source = pprof([("main@a.c:3;_ZN5store4growEv", ticks(2), labels), ("other", ticks(1))])
    run(VIGIL, "convert", "--thread", "io", source, "-o", out := fresh(".pprof"))
    [sample] = Profile(out).samples
    assert sample.frames == [("store::grow", "", 0), ("main", "a.c", 3)]
    assert (sample.values, sample.labels) == (ticks(2), labels)


def test_folded_output_cannot_be_broken_by_a_name():
    content = pprof_bytes([("#root;[u8+ 4]\nx", ticks(1))]).replace(b"u8+", b"u8;")
    assert folded("-t", "samples", file_with(content)) == "_#root;[u8: 4]\\nx 1\n"


def test_a_name_that_ends_in_gz_gets_its_format_gzipped_once():
    source = file_with("main;work 3\n")
    for name in (stacks := fresh(".folded.gz")), (profile := fresh(".pb.gz")):
        run(VIGIL, "convert", source, "-o", name)
    assert gzip.decompress(stacks.read_bytes()) == b"main;work 3\n"
    assert folded(profile) == "main;work 3\n"


def test_a_failed_conversion_leaves_the_old_output():
    out = file_with("old")
    refusal("convert", file_with(""), "-o", out)
    assert out.read_text() == "old"
    assert "vigil flame" in refusal("convert", file_with(CLEAN), "-o", fresh(".svg"))
    assert "No space left" in refusal("convert", file_with(CLEAN), "-o", "/dev/full")


def test_samples_without_a_stack_are_shown():
    path = file_with(WHOLE + field(2, field(2, bytes([2, 9]))))
    assert top("-t", "samples", path)["[no stack]"] == (2, 2)
    assert folded("-t", "samples", "--ignore", "[no stack]", path) == "main;work 3\n"
