"""Whether the recorder keeps up with 256 busy CPUs, whose samples a workload replays."""

import json
import resource
import sys

from measure import OUT, ROOT, SCRATCH, VIGIL, compiled, run, vigil_run

SECONDS = 5


def main(arguments: list[str]) -> None:
    program = compiled("replay", f"-I{ROOT}/src", f"{ROOT}/src/wire/ring_write.c")
    for cpus in map(int, arguments or ["64", "256"]):
        # The ring's size follows the count of CPUs, so only this command is shown another.
        (online := SCRATCH / "online").write_text(f"0-{cpus - 1}\n")
        script = f'mount --bind {online} /sys/devices/system/cpu/online && exec "$@"'
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [*vigil_run(), program, str(cpus), str(SECONDS)]
        sent, dropped = map(
            int, run(["unshare", "-Urm", "sh", "-c", script, "", *command]).stdout.split()
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        summary = json.loads((OUT / "summary.json").read_text())
        used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        own = used - (summary["user_ns"] + summary["system_ns"]) / 1e9
        rows = json.loads(run([VIGIL, "top", "--json", "--system", OUT]).stdout)["rows"]
        totals = {row["name"]: row["total"] for row in rows}
        is_told = any("lowered evenly" in warning for warning in summary["warnings"])
        print(
            f"many_cpus: {cpus} busy CPUs: {dropped / sent:.2%} of {sent} samples lost, "
            f"{summary['cpu']['samples'] / sent:.0%} unwound"
            f"{', as the summary says' if is_told else ''}; a function with 25% of the time got "
            f"{totals['light'] / (totals['light'] + totals['heavy']):.1%}; Vigil took "
            f"{own / SECONDS:.0%} of a core, reports included"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
