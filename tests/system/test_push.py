"""--push, against a mock on loopback."""

import base64
import gzip
import socket
import subprocess
import sys

import pytest
from pyroscope_mock import BURST, Pyroscope
from support import MIB, SCRATCH, VIGIL, build, finish, fresh, record, run, start, wait_until


def push(mock, seconds=0.2, options="", **how):
    options = f"--push {mock.url} --push-every 1 {options}"
    return record(build("service"), seconds, "fork", options=options, **how)


def test_the_intervals_add_up_to_the_run():
    with Pyroscope() as mock:
        result = push(mock, 3.2, "--push-label env=prod --push-label zone=a:1 --heap-rate 4096")
    rounds, cpu, heaps = int(result.out), mock.profiles("cpu"), mock.profiles("inuse_space")
    assert len(cpu) >= 3
    assert sum(p.total("serve", kind="samples") for p in cpu) == pytest.approx(
        result.profile().total("serve", kind="samples"), rel=0.05
    )
    assert sum(p.total("main") for p in mock.profiles("wall")) == pytest.approx(
        result.profile("wall.pprof").total("main"), rel=0.1
    )
    for function in ("scratch", "in_child", "in_thread"):
        assert sum(p.total(function, kind="alloc_space") for p in heaps) == rounds * MIB
    assert heaps[1].total("cache", kind="alloc_space") == 0
    assert heaps[1].total("cache") == 32 * MIB
    assert heaps[1].total("in_child") <= MIB
    assert cpu[1].matching("serve")[0].labels == {
        "process": "service", "thread": "service", "phase": "steady", "tenant_name": "a",
    }  # fmt: skip
    assert mock.pushes[0].name == "service"
    assert mock.pushes[0].labels == {"env": "prod", "zone": "a:1", "host": socket.gethostname()}
    assert "reach" not in result.warnings


def test_dropped_segments_cost_an_interval_nothing():
    with Pyroscope() as mock:
        result = push(mock, 3.5, "--keep 1s --push-every 3 --heap --heap-rate 4096")
    pushed = sum(p.total("scratch", kind="alloc_space") for p in mock.profiles("inuse_space"))
    assert pushed == int(result.out) * MIB


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        ({"VIGIL_PUSH_TOKEN": "s3cret"}, "Bearer s3cret"),
        (
            {"VIGIL_PUSH_USER": "me", "VIGIL_PUSH_PASSWORD": "s3cret"},
            "Basic " + base64.b64encode(b"me:s3cret").decode(),
        ),
    ],
)
def test_credentials_are_sent_and_never_shown(variables, header):
    with Pyroscope([401]) as mock:
        result = push(mock, env={**variables, "VIGIL_PUSH_TENANT": "team"})
    assert mock.pushes[0].headers["Authorization"] == header
    assert mock.pushes[0].headers["X-Scope-OrgID"] == "team"
    assert "status 401" in result.warnings
    files = [path.read_bytes() for path in result.folder.rglob("*") if path.is_file()]
    assert not any(b"s3cret" in content for content in [*files, result.err.encode()])


def test_credentials_go_unencrypted_only_to_loopback_or_when_that_is_asked_for():
    with Pyroscope() as mock:
        # This leads to the mock as well, but is not known for loopback.
        options = f"--push {mock.url.replace('127.0.0.1', '0.0.0.0')}"
        secret = {"VIGIL_PUSH_TOKEN": "s3cret", "no_proxy": "*"}
        refused = record("true", options=options, env=secret, status=125)
        assert "VIGIL_PUSH_UNENCRYPTED=1" in refused.err and not mock.pushes
        record(build("brief"), options=options, env={**secret, "VIGIL_PUSH_UNENCRYPTED": "1"})
    assert mock.pushes[0].headers["Authorization"] == "Bearer s3cret"


def certificate(name):
    path = fresh(".pem")
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=mock", "-addext", f"subjectAltName={name}", "-keyout", path,
        "-out", f"{path}.crt")  # fmt: skip
    path.write_text(path.read_text() + path.with_suffix(".pem.crt").read_text())
    return path


@pytest.mark.parametrize(
    ("name", "is_trusted", "arrives"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:x.invalid", True, False)],
)
def test_certificates_are_checked(name, is_trusted, arrives):
    path = certificate(name)
    with Pyroscope(certificate=path) as mock:
        result = push(mock, env={"VIGIL_PUSH_CA": str(path) if is_trusted else ""})
    assert bool(mock.requests) == arrives
    assert ("certificate" in result.warnings) != arrives


def test_passing_failures_are_retried():
    with Pyroscope([429, 422, 503]) as mock:
        result = push(mock, 3.5, "--cpu")
    assert result.err.count("--push is failing") == 1
    assert "reach" not in result.warnings
    assert sum(p.total("serve", kind="samples") for p in mock.profiles("cpu")) == pytest.approx(
        result.profile().total("serve", kind="samples"), rel=0.05
    )


@pytest.mark.parametrize("status", [400, 307])
def test_refusals_and_redirects_are_not_pursued(status):
    with Pyroscope(status=status) as mock:
        result = push(mock, 1.5, "--cpu")
    assert f"{mock.requests} of {mock.requests} profiles did not reach" in result.warnings
    assert f"status {status}: planned" in result.warnings


def test_the_last_profile_is_tried_again_too():
    with Pyroscope([422]) as mock:
        result = push(mock, 0.1, "--cpu --push-every 60")
    assert (mock.requests, len(mock.pushes)) == (2, 1) and "reach" not in result.warnings


def test_a_profile_that_is_always_refused_holds_up_no_other():
    with Pyroscope(refused_type="wall") as mock:
        script = "import sys, time; time.sleep(0.2); sys.stdin.read()"
        words = [
            "--push",
            mock.url,
            "--push-every",
            "1",
            "-o",
            fresh(),
            sys.executable,
            "-c",
            script,
        ]
        child = start(VIGIL, "run", *words, stdin=subprocess.PIPE)
        wait_until(lambda: len(mock.profiles("inuse_space")) >= 2)
        assert "did not reach" in finish(child).err


def test_large_profiles_are_fitted_to_the_rate_limit_with_their_totals():
    with Pyroscope() as mock:
        options = f"--push {mock.url} --push-every 60 --heap --heap-rate 1"
        result = record(build("many_stacks"), options=options, env={"PATH": ""})
    (pushed,) = mock.profiles("inuse_space")
    whole = result.profile("mem.pprof")
    assert len(gzip.decompress((result.folder / "mem.pprof").read_bytes())) > BURST
    total = whole.total(kind="alloc_space")
    assert pushed.total(kind="alloc_space") == total == 8192 * 64
    assert 0 < pushed.total("[other]", kind="alloc_space") < total * 0.7


def test_a_server_that_never_answers_costs_a_warning():
    with Pyroscope(status=None) as mock:
        result = push(mock, 1.2)
    assert "did not reach" in result.warnings
    assert result.profile().total("serve") > 0


def test_a_dead_server_costs_a_warning():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        result = record("sh", "-c", "exit 3", options=f"-q --push {url}", status=3)
    assert result.err.count("\n") == 1
    assert f"did not reach {url}/ingest" in result.err


def test_a_program_that_profiles_itself_pushes():
    with Pyroscope() as mock:
        env = {
            "LD_PRELOAD": str(SCRATCH / "lib/libvigil.so"),
            "VIGIL_OPTIONS": f"-o {fresh()} --push {mock.url}/ingest --push-name my/app!",
            "VIGIL_PUSH_TOKEN": "t",
        }
        run(build("service"), 0.3, env=env)
    assert {(p.name, p.headers["Authorization"]) for p in mock.pushes} == {("my/app_", "Bearer t")}
    assert mock.profiles("cpu")[0].total("serve") > 0


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--push http://me:s3cret@{}", "no credentials"),
        ("--push {}", "http or https"),
        ("--push http://{}/?key=s3cret", "no query"),
        ("--push http://{} --push-label a-b=c", "KEY=VALUE"),
        ("--push http://{} --push-label a=b,c", "KEY=VALUE"),
        ("--push http://{} --push-label a=b --push-label a=c", "once for each key"),
        ("--push http://{} --push-every 0.1", "1s to 30m"),
        ("--push-name app", "need --push"),
    ],
)
def test_mistakes_show_before_the_program_runs(options, complaint):
    with Pyroscope() as mock:
        words = options.format(mock.url.removeprefix("http://")).split()
        result = run(VIGIL, "run", "-o", fresh(), *words, "echo", "ran", status=125)
    assert complaint in result.err
    assert "s3cret" not in result.err
    assert (result.out, mock.requests) == ("", 0)
