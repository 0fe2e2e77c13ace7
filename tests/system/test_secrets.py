"""Nobody learns through Vigil what they could not have learnt without it."""

import base64
import ctypes
import gzip
import re
import subprocess
import sys

import pytest
from support import IS_ROOT, NOBODY, VIGIL, build, finish, fresh, record, run, start
from test_listen import serving

SECRETS = ["--password=HIDDEN", "--api-key", "HIDDEN", "https://me:HIDDEN@example.org/", "--key=2"]
MASKED = "--password=*** --api-key *** https://***@example.org/ --key=2"
needs_root = pytest.mark.skipif(not IS_ROOT, reason="it takes two users")


def unzstd(data):
    library, out = ctypes.CDLL("libzstd.so.1"), ctypes.create_string_buffer(1 << 20)
    packed_size = library.ZSTD_findFrameCompressedSize(data, len(data))
    size = library.ZSTD_decompress(out, len(out), data, packed_size) if packed_size > 0 else 0
    return out.raw[: max(size, 0)]


def unpacked(path):
    data = path.read_bytes()
    packed = (
        [data]
        if data.startswith(b"\x1f\x8b")
        else map(base64.b64decode, re.findall(rb"H4sI[\w+/=]{40,}", data))
    )
    frames = [
        unzstd(data[found.start() :]) for found in re.finditer(re.escape(b"\x28\xb5\x2f\xfd"), data)
    ]
    return b"".join([data, *frames, *map(gzip.decompress, packed)])


def files_with(text, folder):
    return {
        path.name
        for path in folder.rglob("*")
        if path.is_file() and text.encode() in unpacked(path)
    }


def test_secrets_on_the_command_line_reach_the_program_and_no_file():
    result = record("sh", "-c", 'TOKEN=HIDDEN; echo "$0"', *SECRETS)
    assert result.out == "--password=HIDDEN\n" and "HIDDEN" not in result.err
    assert not files_with("HIDDEN", result.folder)
    assert "000001.segment" in files_with("/libc.so.6", result.folder)
    assert files_with(MASKED, result.folder) >= {
        "000001.segment",
        "report.html",
        "summary.json",
        "cpu.pprof",
    }


def test_attaching_masks_them_too():
    target = start("sh", "-c", "echo; read x; :", *SECRETS, stdin=subprocess.PIPE)
    target.stdout.readline()
    run(VIGIL, "attach", target.pid, "-d", "0.05", "-o", folder := fresh())
    finish(target)
    assert files_with(MASKED, folder) and not files_with("HIDDEN", folder)


@pytest.mark.parametrize("caller", [None, pytest.param(65534, marks=needs_root)])
def test_outputs_are_private_to_the_user_or_the_caller_of_sudo(caller):
    folder, env = fresh(), {"SUDO_UID": str(caller), "SUDO_GID": str(caller)} if caller else {}
    for _ in range(2):
        run("sh", "-c", f"umask 0; exec {VIGIL} run -o {folder} {VIGIL} phase a", env=env)
    run(VIGIL, "report", "--from", "0", folder, env=env)
    run(VIGIL, "merge", folder, "-o", folder / "sum.pprof", env=env)
    run(VIGIL, "flame", folder, "-o", folder / "sum.svg", env=env)
    for path in [folder, *folder.rglob("*")]:
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path
        assert not caller or (path.stat().st_uid, path.stat().st_gid) == (caller, caller), path


def test_the_program_does_not_inherit_vigils_credentials():
    names = ["VIGIL_PUSH_TOKEN", "VIGIL_PUSH_PASSWORD", "VIGIL_PUSH_USER", "VIGIL_LISTEN_TOKEN"]
    env = {**dict.fromkeys(names, "HIDDEN"), "OTHER": "kept"}
    seen = record("sh", "-c", "env; cat /proc/$PPID/environ", options="--cpu", env=env).out
    assert "HIDDEN" not in seen and seen.count("OTHER=kept") == 2


def status_for(user, port, host="127.0.0.1"):
    script = (
        f"import socket; s = socket.create_connection(('{host}', {port}));"
        "s.sendall(b'GET /debug/pprof/cmdline HTTP/1.0\\r\\n\\r\\n'); print(s.makefile().read())"
    )
    return run(*user, sys.executable, "-S", "-c", script).out


@needs_root
def test_without_a_token_the_endpoint_answers_only_its_user_and_root():
    stranger = [word.replace("65534", "65533") for word in NOBODY]
    words = ["run", "--cpu", "-o", fresh(), "--listen", "0", "sh", "-c", "read x", *SECRETS]
    with serving(*NOBODY, VIGIL, *words, stdin=subprocess.PIPE) as served:
        for user in (NOBODY, []):
            assert MASKED.replace(" ", "\0") in status_for(user, served.port)
        assert " 200 " in status_for(NOBODY, served.port, "::ffff:127.0.0.1")
        assert " 403 " in status_for(stranger, served.port)


def test_the_recording_keeps_the_choice_of_no_source():
    line = "burn("
    assert "report.html" in files_with(
        line, record(build("unruly"), "work", options="--cpu").folder
    )
    folder = record(build("unruly"), "work", options="--cpu --no-source").folder
    run(VIGIL, "report", folder)
    run(VIGIL, "report", "--from", "0", folder)
    assert not files_with(line, folder)
