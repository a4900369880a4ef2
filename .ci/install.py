"""Installs Cyclebook into .venv for the Makefile, with the extra that ends the stamp's name."""

import fcntl
import subprocess
import sys
from pathlib import Path

SOURCES = "pyproject.toml", "requirements.txt"


def is_current(stamp: Path) -> bool:
    others = [Path(name) for name in (*SOURCES, ".venv/installed")]
    return stamp.exists() and all(stamp.stat().st_mtime >= other.stat().st_mtime for other in others)


def install(stamp: Path, extra: str) -> None:
    print(f"Installing Cyclebook{extra} into .venv (once; about a minute)", file=sys.stderr, flush=True)
    if not extra:
        subprocess.run([sys.executable, "-m", "venv", ".venv"], stdout=sys.stderr, check=True)
    # A pip that was killed may have listed a package without all its files, so the next try overwrites everything.
    begun = stamp.with_suffix(".begun")
    again = ["--ignore-installed"] if begun.exists() else []
    begun.touch()
    pip = ".venv/bin/python -m pip install --disable-pip-version-check --quiet --constraint requirements.txt"
    subprocess.run([*pip.split(), *again, "--editable", f".{extra}"], stdout=sys.stderr, check=True)
    begun.replace(stamp)  # last, so that an interrupted install is done again


def main(stamp: Path) -> None:
    extra = stamp.name.partition("-")[2]
    if not extra and not (3, 11) <= sys.version_info < (3, 15):  # LiteRT has no wheel for 3.15
        sys.exit("Python 3.11 to 3.14 is needed: make PYTHON=python3.12")
    stamp.parent.mkdir(exist_ok=True)
    with (stamp.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another make may be at it
        if not is_current(stamp):
            install(stamp, extra and f"[{extra}]")


try:
    main(Path(sys.argv[1]))
except subprocess.CalledProcessError as failed:  # it has said why
    sys.exit(failed.returncode)
except KeyboardInterrupt:
    sys.exit(130)
