"""Builds a client against an installed GASNet-EX implementation and runs it on a private loopback."""

import os
import shlex
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Setting:
    conduit: str
    ranks: int
    loss_percent: int = 0


def build(prefix: Path, conduit: str, source: Path, out: Path, threading: str = "seq", *flags: str) -> Path:
    """Compiles and links as the implementation's pkg-config file says."""
    env = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}

    def ask(question: str) -> list[str]:
        package = f"gasnet-{conduit}-{threading}"
        return shlex.split(subprocess.check_output(["pkg-config", question, package], env=env, text=True))

    obj = f"{out}.o"
    subprocess.run([*ask("--variable=GASNET_CC"), "-O2", *flags, *ask("--cflags"), "-c", source, "-o", obj], check=True)
    subprocess.run([*ask("--variable=GASNET_LD"), obj, *ask("--libs"), "-o", out], check=True)
    return out


def isolated(command: list[str], loss_percent: int = 0) -> list[str]:
    """Wraps a command in namespaces of its own: an empty /dev/shm, and a loopback with Ethernet's MTU."""
    steps = ["PATH=$PATH:/usr/sbin:/sbin", "mount -t tmpfs tmpfs /dev/shm", "ip link set lo mtu 1500 up"]
    if loss_percent:
        # One packet per buffer, so that a loss hits packets, not whole offload batches.
        steps += [
            "ip link set lo gso_max_segs 1",
            "nft add table ip loss",
            "nft 'add chain ip loss pre { type filter hook prerouting priority -450; }'",
            f"nft 'add rule ip loss pre ip protocol {{ udp, tcp }} numgen random mod 100 < {loss_percent} drop'",
        ]
    script = " && ".join([*steps, 'exec "$@"'])
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", *as_root, "--net", "--mount", "sh", "-c", script, "sh", *command]


def ofi_provider() -> dict[str, str]:
    return {"FI_PROVIDER": os.environ.get("FI_PROVIDER", "tcp")}


def launch(prefix: Path, setting: Setting, command: list[str]) -> tuple[list[str], dict[str, str]]:
    """The command line and variables with which GASNet's users start a job on one host."""
    if setting.conduit == "smp":
        return command, {"GASNET_PSHM_NODES": str(setting.ranks)}
    if setting.conduit == "ofi":
        launcher = [str(prefix / "bin/gasnetrun_ofi"), "-n", str(setting.ranks)]
        # A peer's launcher may be Open MPI's, which would refuse root, and bind.
        allowed = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        unbound = {"OMPI_MCA_hwloc_base_binding_policy": "none"}
        return [*launcher, *command], {"GASNET_SUPERNODE_MAXSIZE": "1", **ofi_provider(), **allowed, **unbound}
    env = {"GASNET_SPAWNFN": "L", "GASNET_MASTERIP": "127.0.0.1", "GASNET_SUPERNODE_MAXSIZE": "1"}
    return [str(prefix / "bin/amudprun"), "-np", str(setting.ranks), *command], env


def run(command: list[str], env: dict[str, str] | None, limit_s: float) -> tuple[int | None, str, str]:
    """Returns the status (None past the limit), standard output and standard error."""
    with subprocess.Popen(
        command,
        env=env,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as job:
        try:
            out, err = job.communicate(timeout=limit_s)
            return job.returncode, out, err
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            return None, *job.communicate()
        except KeyboardInterrupt:
            os.killpg(job.pid, signal.SIGKILL)
            raise
