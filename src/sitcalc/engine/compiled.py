"""Our Prolog modules as one quick-load file, which loads five times as fast as their sources.

It is kept in the user's cache. Its name is a checksum of all that it was made from, and one of its
own bytes, so a stale or damaged file is never loaded. Without a cache the sources serve.
"""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from zlib import crc32

from sitcalc.engine.installation import (
    ISOLATED,
    ascii_atom,
    environment,
    prolog_folder,
    server_file,
)

# A limit: the files that are kept, for several installations and versions. Each takes 100 KB.
MOST_FILES = 16


def quick_load_file(executable: str) -> Path | None:
    """The server as this `swipl` compiles it, which is done now if need be."""
    try:
        folder = _cache_folder()
        key = _key(folder, executable)
        for path in folder.glob(f"{key}-*.qlf"):
            if path.name == _name(key, path):
                return path
        return _compiled(folder, key, executable)
    except (OSError, RuntimeError, subprocess.CalledProcessError):
        return None


def _cache_folder() -> Path:
    """Raises RuntimeError for a user without a home."""
    named = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or ""
    folder = (Path(named) if os.path.isabs(named) else Path.home() / ".cache") / "sitcalc"
    # Under sudo the home may be another user's, whose files must not be run.
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if os.name == "posix" and nearest.stat().st_uid != os.geteuid():
        raise PermissionError(folder)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder.resolve()


def _key(folder: Path, executable: str) -> str:
    """Sources are told by their time and size, as Python tells its own."""
    paths = [os.path.realpath(executable)]
    for parent, _, names in os.walk(prolog_folder()):
        paths += [os.path.join(parent, name) for name in names]
    stamps = [(path, (found := os.stat(path)).st_mtime_ns, found.st_size) for path in sorted(paths)]
    return f"{crc32(ascii((str(folder), stamps)).encode()):08x}"


def _name(key: str, path: Path) -> str:
    return f"{key}-{crc32(path.read_bytes()):08x}.qlf"


def _compiled(folder: Path, key: str, executable: str) -> Path:
    """Another process compiles, so that a failure leaves nothing half loaded in this one."""
    # The file names its sources relative to its folder, so the draft is made in the same one.
    source = folder / f"draft{os.urandom(8).hex()}.pl"
    draft = source.with_suffix(".qlf")
    goal = f"qcompile({ascii_atom(source.as_posix())}, [include(user)])"
    try:
        source.write_text(f":- use_module({ascii_atom(server_file().as_posix())}, []).\n")
        subprocess.run(
            [executable, *ISOLATED, "--on-error=status", "-g", goal, "-t", "halt"],
            env=os.environ | environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        for old in sorted(folder.iterdir(), key=os.path.getmtime)[:-MOST_FILES]:
            old.unlink(missing_ok=True)
        return draft.replace(folder / _name(key, draft))
    finally:
        source.unlink(missing_ok=True)
        draft.unlink(missing_ok=True)
