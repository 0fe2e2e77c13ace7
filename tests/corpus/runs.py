"""Runs a program of the corpus, alone or under Vigil, always in the same surroundings."""

import contextlib
import functools
import hashlib
import os
import re
import shlex
import shutil
import signal
import socket
import string
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, IS_ROOT, NOBODY, SCRATCH, VIGIL, fresh, host, run, wait_until

TIME_LIMIT = 120


@dataclass
class Outcome:
    seen: dict  # all that must be the same alone and under Vigil
    log: str
    # The kernel's account of the children, in nanoseconds. Vigil's own time is not in it.
    user: int
    system: int


@functools.cache
def inputs():
    """A copy that every user can read, with 2 MB of text beside it."""
    folder = Path(shutil.copytree(Path(__file__).with_name("inputs"), fresh()))
    lines = (f"{n * n % 29989:x} {n % 1013:o} {n * 7919 % 20011}\n" for n in range(150_000))
    (folder / "words.txt").write_text("".join(lines))
    run("chmod", "-R", "a+rX", folder)
    return folder


@functools.cache
def unpacked(package):
    return shutil.copytree(BUILD / "unpacked" / package, fresh(), symlinks=True)


@functools.cache
def home(program):
    return fresh(f"-{program.name}")


def environment(program):
    variables = program.variables.replace("$HOME", str(home(program)))
    return {
        "PATH": f"{SCRATCH}/no-graphs:/usr/bin:/bin",
        "HOME": str(home(program)),
        "TMPDIR": str(home(program)),
        "LC_ALL": "C.UTF-8",
        "DEBUGINFOD_URLS": "",
        "IN": str(inputs()),
        **({"PACKAGE": str(unpacked(program.package))} if program.package else {}),
        **dict(setting.split("=", 1) for setting in variables.split()),
    }


def run_script(script, program, under, env):
    words = [*under, "bash", "-euo", "pipefail", "-c", script]
    how = {"cwd": home(program), "env": env, "stdin": subprocess.DEVNULL, "timeout": TIME_LIMIT}
    return subprocess.run(words, capture_output=True, errors="replace", check=False, **how)


@functools.cache
def prepared(program):
    home(program).mkdir(exist_ok=True)
    if IS_ROOT:
        os.chown(home(program), 65534, 65534)
    done = run_script(program.prepare, program, NOBODY, environment(program))
    assert done.returncode == 0, f"{program.name} could not be prepared:\n{done.stderr}"
    return home(program).rename(fresh())


def furnish_home(program, is_for_root):
    """Each run starts with the same files, at the same path."""
    template = prepared(program)
    shutil.rmtree(home(program), ignore_errors=True)
    run("cp", "-a", template, home(program))
    if IS_ROOT:
        run("chown", "-R", "0:0" if is_for_root else "65534:65534", home(program))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    """Read from the kernel's table, since a connection would be work for the server."""
    return f" 0100007F:{port:04X} 00000000:0000 0A " in Path("/proc/net/tcp").read_text()


def has_ended(child, how=os.WNOHANG):
    """It stays a zombie, whose accounts can be read."""
    return os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT | how)


def kill_group(child):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)


@contextlib.contextmanager
def started(words, **how):
    child = subprocess.Popen(words, stdin=subprocess.DEVNULL, start_new_session=True, **how)
    watchdog = threading.Timer(TIME_LIMIT, kill_group, [child])
    watchdog.start()
    try:
        yield child
    finally:
        watchdog.cancel()
        kill_group(child)
        child.communicate()


def use_server(program, server, under, env):
    wait_until(lambda: is_listening(int(env["PORT"])) or has_ended(server))
    client = run_script(program.client, program, under, env)
    os.kill(server.pid, signal.SIGTERM)
    return {"client": (client.returncode, client.stdout, client.stderr)}


def children_times(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return [int(ticks) * 10**9 // os.sysconf("SC_CLK_TCK") for ticks in fields[13:15]]


def run_program(program, where, profile=None):
    """Alone, or under Vigil with default settings if `profile` names a folder for it."""
    drop = NOBODY if program.refuses_root and where == "plain" else []
    user = NOBODY if drop or where != "plain" else []
    env = {**environment(program), "PORT": str(free_port())}
    furnish_home(program, is_for_root=not user)
    for template in home(program).glob("*.in"):
        template.with_suffix("").write_text(string.Template(template.read_text()).substitute(env))
    vigil = [VIGIL, "run", "-q", "-o", profile, "--"] if profile else []
    command = [string.Template(word).safe_substitute(env) for word in shlex.split(program.command)]
    with tempfile.TemporaryFile() as errors:
        # Through a pipe, a write can be cut short. Nobody reads a server's while it runs.
        how = {"stdout": errors if program.client else subprocess.PIPE, "stderr": errors}
        with started(
            [*host(where), *vigil, *drop, *command], cwd=home(program), env=env, **how
        ) as child:
            if program.client:
                seen = use_server(program, child, user, env)
            else:
                output = child.stdout.read().decode(errors="surrogateescape")
                seen = {"output": re.sub(program.noise, "", output)}
            has_ended(child, how=0)
            times = children_times(child.pid)
        errors.seek(0)
        log = errors.read().decode(errors="replace")
    seen["status"] = child.returncode
    if not program.client:
        seen["errors"] = re.sub(program.noise, "", log)
    for path in home(program).glob("out*"):
        seen[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
    return Outcome(seen, log, *times)
