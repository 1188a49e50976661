"""What the harness needs of the machine: programs, a cache, and an account for servers."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import pwd
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from compare import Failure

ROOT = Path(__file__).resolve().parents[2]

# PostgreSQL refuses to run as root. In a user namespace a process has another user id and no
# capabilities, yet can still reach a cache under root's home directory.
_USER_NAMESPACE = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]


class HarnessError(Failure):
    """A failure to build, to start a server or to run a program."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def clean_environment() -> dict[str, str]:
    """The environment, less what would redirect a client or change a nested make."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PG", "PSQL")) and name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    }


def run(command: Sequence[str | Path], **options: Any) -> str:
    """Runs a command and returns its output, which on failure becomes part of the error."""
    words = [str(word) for word in command]
    options.setdefault("env", clean_environment())
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
            **options,
        )
    except OSError as error:
        raise HarnessError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise HarnessError(f"{done.stdout}\n{' '.join(words)} exited with {done.returncode}")
    return str(done.stdout)


def is_root() -> bool:
    return os.geteuid() == 0


@functools.cache
def _has_user_namespaces() -> bool:
    try:
        run([*_USER_NAMESPACE, "true"])
    except HarnessError:
        return False
    return True


def _server_account() -> pwd.struct_passwd | None:
    """The account that servers run under, if it is not the caller's."""
    return pwd.getpwnam("nobody") if is_root() and not _has_user_namespaces() else None


def as_server_user(command: Sequence[str | Path]) -> list[str]:
    """Wraps a command so that it does not run as root. The process id stays the command's."""
    prefix = _USER_NAMESPACE if is_root() else []
    if account := _server_account():
        ids = [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}"]
        prefix = ["setpriv", *ids, "--clear-groups"]
    return [*prefix, *map(str, command)]


def give_to_server_user(directory: Path) -> None:
    if account := _server_account():
        run(["chown", "-hR", f"{account.pw_uid}:{account.pw_gid}", directory])


def cache_dir() -> Path:
    """Where fetched programs and loaded databases are kept. Servers can read it."""
    if _server_account():
        path = Path("/var/cache/pg_cbo")
    else:
        path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pg_cbo"
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other processes that lock the same file waiting."""
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def can_install_packages() -> bool:
    return is_root() and shutil.which("apt-get") is not None


def install_packages(packages: Sequence[str]) -> None:
    say(f"Installing {', '.join(packages)} with apt-get")
    environment = {**clean_environment(), "DEBIAN_FRONTEND": "noninteractive"}
    run(["apt-get", "update"], env=environment)
    run(["apt-get", "install", "-y", "--no-install-recommends", *packages], env=environment)


def require_program(program: str, debian_packages: Sequence[str]) -> None:
    """Installs a missing program where that is possible, and otherwise says how to."""
    if shutil.which(program):
        return
    if not can_install_packages():
        raise HarnessError(
            f"{program} is missing; on Debian or Ubuntu: "
            f"sudo apt-get install {' '.join(debian_packages)}"
        )
    install_packages(debian_packages)


def require_compiler() -> None:
    require_program("cc", ["gcc", "libc6-dev"])
    require_program("make", ["make"])


def conda_program() -> str | None:
    return next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)


def conda_environment(name: str, packages: Sequence[str]) -> Path:
    """The prefix of a cached set of conda-forge's packages, fetched on first use."""
    prefix = cache_dir() / name
    unfinished = cache_dir() / f"{name}.unfinished"
    with locked(cache_dir() / f"{name}.lock"):
        if (prefix / "bin").is_dir() and not unfinished.exists():
            return prefix
        conda = conda_program()
        if conda is None:
            raise HarnessError(f"fetching {', '.join(packages)} needs micromamba, mamba or conda")
        say(f"Fetching {', '.join(packages)} from conda-forge into {prefix}")
        unfinished.touch()
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "-c", "conda-forge"]
        run([conda, "create", "-y", "-q", "-p", prefix, *channel, *packages])
        unfinished.unlink()
    return prefix


def run_main(main: Callable[[], int]) -> NoReturn:
    """Runs a command line program so that signals unwind it and its servers are stopped."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        sys.exit(main())
    except Failure as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
