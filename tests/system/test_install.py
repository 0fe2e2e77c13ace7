"""Installing, packages, the man page and completion. Everything goes under the scratch folder."""

import functools
import os
import re
import shutil
import tarfile

import pytest
from pprof_file import Profile
from support import BUILD, MS, NOBODY, ROOT, VIGIL, WORKLOADS, fresh, near, run

MARKED = """
#include "burn.h"
#include <vigil.h>

int main(void)
{
    CHECK(vigil_start("marked-out", "--cpu -q") == 0);
    vigil_phase("only");
    burn(100 * MS);
}
"""
UNMARKED = '#include "burn.h"\nint main(void) { burn(100 * MS); }\n'
PROJECT = f"""
cmake_minimum_required(VERSION 3.10)
project(outside C)
find_package(vigil 0.1 REQUIRED)
include_directories("{WORKLOADS}")
set(CMAKE_EXE_LINKER_FLAGS -Wl,--as-needed)
add_executable(marked marked.c)
target_link_libraries(marked vigil::vigil)
add_library(inner STATIC unmarked.c)
target_link_libraries(inner PRIVATE vigil::vigil)
add_executable(unmarked empty.c)
target_link_libraries(unmarked inner)
"""


def make(*words, **how):
    """With `-o all`, it builds nothing while other tests use the build."""
    return run("make", "-o", "all", f"BUILD={BUILD}", *words, cwd=ROOT, **how)


def files_in(folder):
    return {str(p.relative_to(folder)) for p in folder.rglob("*") if not p.is_dir()}


@functools.cache
def moved_tree():
    make("install", f"PREFIX={(prefix := fresh())}")
    return prefix.rename(fresh("-moved"))


@functools.cache
def packages():
    run(ROOT / "scripts/package", out := fresh(), env={"VIGIL_BUILD": str(BUILD)})
    return out


def help_flags(command):
    """Every flag that begins a line of the help, or follows one that does."""
    lines = re.findall(r"(?m)^  (?:--?[\w-]+,? )*--?[\w-]+", run(VIGIL, command, "--help").out)
    return set(re.findall(r"--?[\w-]+", " ".join(lines)))


def commands():
    return re.findall(r"(?m)^  (\w+)  ", run(VIGIL, "--help").out)


def assert_burnt(folder, **labels):
    assert Profile(folder / "cpu.pprof").total("main", **labels) == near(100 * MS, 0.15)


def sources():
    (folder := fresh()).mkdir()
    for name, text in ("marked.c", MARKED), ("unmarked.c", UNMARKED), ("empty.c", ""):
        (folder / name).write_text(text)
    return folder


def assert_profiles(prefix):
    """As another user, and with the timer engine, which needs the installed agent."""
    folder = sources()
    run("cc", "-O1", f"-I{WORKLOADS}", "unmarked.c", "-o", "unmarked", cwd=folder)
    vigil, out = prefix / "bin/vigil", fresh()
    run(*NOBODY, vigil, "run", "--engine", "timer", "-o", out, "--", folder / "unmarked")
    assert_burnt(out)
    preload = run(vigil, "run", "-qo", fresh(), "printenv", "LD_PRELOAD").out
    assert os.path.realpath(preload.strip()).startswith(f"{prefix}/lib/")


def test_a_moved_tree_profiles_and_has_every_built_part():
    assert_profiles(moved_tree())
    for part in "bin", "lib", "libexec":
        assert files_in(BUILD / part) <= files_in(moved_tree() / part)
    assert re.fullmatch(r"vigil \d+\.\d+\.\d+\n", run(moved_tree() / "bin/vigil", "--version").out)


def test_no_installed_part_looks_for_libraries_in_the_build():
    for name in files_in(moved_tree()):
        if (moved_tree() / name).read_bytes().startswith(b"\x7fELF"):
            assert str(BUILD) not in run("readelf", "-d", moved_tree() / name).out


def test_an_outside_cmake_project_links_the_library_even_if_it_calls_nothing():
    folder = sources()
    (folder / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-S.", "-Bbuild", f"-DCMAKE_PREFIX_PATH={moved_tree()}", cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    run("build/marked", cwd=folder)
    assert_burnt(folder / "marked-out", phase="only")
    run("build/unmarked", cwd=folder, env={"VIGIL_OPTIONS": "--cpu -o unmarked-out"})
    assert_burnt(folder / "unmarked-out")


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_the_flags_of_pkg_config_survive_as_needed(linker):
    folder, search = sources(), {"PKG_CONFIG_PATH": str(moved_tree() / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "vigil", env=search).out.split()
    compile_ = ["cc", "-O1", f"-I{WORKLOADS}", f"-fuse-ld={linker}", "-Wl,--as-needed"]
    run(*compile_, "unmarked.c", *flags, cwd=folder)
    run("./a.out", cwd=folder, env={"VIGIL_OPTIONS": "--cpu -o out"})
    assert_burnt(folder / "out")


def test_uninstall_removes_what_was_staged_and_nothing_else():
    stage = fresh(" with space")
    prefix = stage / "opt/vigil"
    (prefix / "share/doc/vigil").mkdir(parents=True)
    (prefix / "share/doc/vigil/notes").write_text("mine")
    where = [f"DESTDIR={stage}", "PREFIX=/opt/vigil"]
    make("install", *where)
    assert {"bin/vigil", "include/vigil.h", "share/man/man1/vigil.1"} < files_in(prefix)
    make("uninstall", *where)
    assert files_in(stage) == {"opt/vigil/share/doc/vigil/notes"}
    assert not (prefix / "lib/cmake/vigil").exists()
    assert "not installed" in make("uninstall", *where, status=2).err


def test_the_tarball_runs_from_a_path_with_a_space_and_asks_for_no_new_glibc():
    with tarfile.open(next(packages().glob("*.tar.gz"))) as archive:
        archive.extractall(folder := fresh(" with space"))
    assert_profiles(tree := next(folder.iterdir()))
    for part in (tree / "bin/vigil", *tree.glob("lib/*.so")):
        needs = run("readelf", "-V", part).out.partition("Version needs")[2]
        assert all(int(minor) <= 28 for minor in re.findall(r"GLIBC_2\.(\d+)", needs)), part
    terms = (tree / "share/doc/vigil/bundled/README").read_text()
    assert all(f"\n{package} " in terms for package in ("libc6", "libdw1", "libiberty-dev"))


def test_the_deb_runs_and_depends_on_exactly_what_the_command_links():
    deb = next(packages().glob("*.deb"))
    run("dpkg-deb", "-x", deb, folder := fresh())
    assert_profiles(folder / "usr")
    depends = re.sub(r" \(.*?\)", "", run("dpkg-deb", "-f", deb, "Depends").out).strip()
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", VIGIL).out)
    owners = run("dpkg-query", "-S", *(f"*/{os.uname().machine}-linux-gnu/{n}" for n in needed)).out
    assert set(depends.split(", ")) == set(re.findall(r"(?m)^[^:]+", owners))
    control = run("dpkg-deb", "-f", deb).out
    assert "Recommends: graphviz" in control
    assert "${" not in control and "@localhost>" not in control


def test_the_man_page_has_every_command_and_option():
    page = moved_tree() / "share/man/man1/vigil.1"
    shown = run("man", "--warnings", "-l", page, env={"MANWIDTH": "200", "LC_ALL": "C"})
    assert shown.err == ""
    sections = dict(re.findall(r"(?ms)^   vigil (\w+)(.*?)(?=^   vigil |^SEE ALSO)", shown.out))
    assert list(sections) == commands()
    for command, text in sections.items():
        assert help_flags(command) <= set(re.findall(r"--?[\w-]+", text))


def complete_in_bash(*words):
    (folder := fresh()).mkdir()
    (folder / "a folder").mkdir()
    (folder / "a.pprof").touch()
    script = """. "$0"; COMP_WORDS=(vigil "$@"); COMP_CWORD=$#
                _vigil; printf '%s\\n' "${COMPREPLY[@]}" """
    table = moved_tree() / "share/bash-completion/completions/vigil"
    return set(run("bash", "-c", script, table, *words, cwd=folder).out.splitlines()) - {""}


def test_bash_completes_commands_options_values_and_operands():
    assert set(commands()) < complete_in_bash("")
    for command in commands():
        assert help_flags(command) <= complete_in_bash(command, "-")
    assert complete_in_bash("run", "--engine", "p") == {"perf", "ptrace"}
    assert complete_in_bash("top", "--sort", "=") == {"own", "self", "total"}
    assert complete_in_bash("top", "--sort", "=", "t") == {"total"}
    assert complete_in_bash("run", "-o", "a") == complete_in_bash("report", "") == {"a folder"}
    assert complete_in_bash("top", "--rows", "5", "a") == {"a folder", "a.pprof"}
    assert complete_in_bash("run", "--hz", "") == set()
    assert "printenv" in complete_in_bash("run", "--ranks", "0-8", ":", "2", "--", "printe")
    assert complete_in_bash("run", "ls", "--c") == set()
    assert str(os.getpid()) in complete_in_bash("attach", "")


ZSH_DRIVER = r"""
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -uD; bindkey -e"
zpty -w shell 'show() { print "<"$BUFFER">"; BUFFER=; }; zle -N show; bindkey "^X^X" show'
shift
for typed; do
  zpty -wn shell "$typed"$'\t\C-x\C-x'
  zpty -r shell seen '*<vigil*>*'
  print -r -- ${${seen##*<}%%>*}
done
"""


def test_zsh_completes_commands_options_values_and_operands():
    cases = {
        "vigil repo": "vigil report",
        "vigil run --ran": "vigil run --ranks=",
        "vigil run --engine ti": "vigil run --engine timer",
        "vigil top --sort=to": "vigil top --sort=total",
        "vigil run --cpu -- printen": "vigil run --cpu -- printenv",
        "vigil top incl": "vigil top include/",
    }
    functions = moved_tree() / "share/zsh/site-functions"
    seen = run("zsh", "-fc", ZSH_DRIVER, "zsh", functions, *cases, cwd=moved_tree()).out
    assert [line.strip() for line in seen.splitlines()] == list(cases.values())


def check_structure(files=None, agent_flags=None):
    """Checks a copy of the tree with `files` added, and perhaps another agent."""
    shutil.copytree(ROOT / "src", (root := fresh()) / "src")
    for name, text in (files or {}).items():
        (root / name).write_text(text)
    if agent_flags:
        (root / "lib").mkdir()
        run("cc", "-shared", "-o", "lib/libvigil.so", *agent_flags, cwd=root)
    build = {"VIGIL_BUILD": str(root if agent_flags else BUILD)}
    return run(ROOT / "scripts/check-structure", root, env=build, status=None)


def test_the_structure_check_names_each_include_that_points_the_wrong_way():
    assert check_structure().status == 0
    wrong = {
        "src/profile/a.c": '#include "report/text/table.h"\n',
        "src/agent/a.c": '#include "base/alloc.h"\n',
        "src/wire/a.h": "#  include <base/map.h>\n",
        "src/unwind/a.c": '#include "symbols/module.h"\n',
        "src/capture/a.c": "#include <elfutils/libdw.h>\n",
        "src/base/a.c": '#include "../cli/messages.h"\n',
        "src/symbols/a.c": '#include "runtime/go/table.h"\n',
        "src/runtime/jit/a.c": '#include "runtime/go/table.h"\n',
    }
    result = check_structure(wrong)
    assert result.status == 1
    # A folder that was full is named too.
    named = [line.split(":")[0] for line in result.err.splitlines()]
    assert sorted(name for name in named if name.endswith((".c", ".h"))) == sorted(wrong)


def test_the_structure_check_names_each_leak_through_a_seam_and_a_crowded_folder():
    leaks = {
        "src/unwind/a.c": "int a = REGISTER_R12;\n",
        "src/capture/a.c": "int goroutine;\n",
        "src/capture/tasks/tree.c": '#include "capture/accounts/wall.h"\n',
        "src/capture/accounts/wall.c": "clock_now();\n",
    }
    result = check_structure(leaks | {f"src/net/{n}.h": "" for n in range(23)})
    assert result.status == 1
    named = sorted(line.split(":")[0] for line in result.err.splitlines())
    assert named == sorted([*leaks, "src/net"])


def test_the_structure_check_names_stray_libraries_symbols_and_versions():
    files = {"a.c": "int stray, malloc_like, vigil_stop;", "map": "V { global: malloc_like; };"}
    flags = ["a.c", "-Wl,--version-script=map,--no-as-needed", "-lm"]
    result = check_structure(files, flags)
    assert result.status == 1
    assert "links libm.so.6" in result.err
    assert "exports stray, which" in result.err
    assert "lacks malloc, which" in result.err
    assert "exports malloc_like@@V, but" in result.err
    assert "exports vigil_stop, but" in result.err
