"""Where SWI-Prolog and our own Prolog files are."""

from __future__ import annotations

import locale
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from sitcalc.errors import SitcalcError

HOW_TO_INSTALL = (
    "Install it with `sudo apt install swi-prolog-nox`, `brew install swi-prolog` or "
    "`conda install -c conda-forge swi-prolog`, or from https://www.swi-prolog.org/download."
)

# No personal init file or pack may change what a theory means.
ISOLATED = ("-q", "-f", "none", "--no-packs")


def swipl() -> str:
    """The executable: beside this Python, as conda has it, on the PATH, or as installers do."""
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    folders.append("/Applications/SWI-Prolog.app/Contents/MacOS")
    if programs := os.environ.get("PROGRAMFILES"):
        folders.append(os.path.join(programs, "swipl", "bin"))
    found = shutil.which("swipl", path=os.pathsep.join(folders))
    if found is None:
        raise SitcalcError(
            f"theories need SWI-Prolog 9, and `swipl` was not found. {HOW_TO_INSTALL}"
        )
    return found


def library_variables(executable: str) -> dict[str, str]:
    """What makes pyswip load the library of this executable, and not that of another version."""
    if "LIBSWIPL_PATH" in os.environ:
        return {}
    command = [executable, "--dump-runtime-variables"]
    dumped = os.fsdecode(subprocess.check_output(command, env=os.environ | environment()))
    values = dict(re.findall(r'^(\w+)="(.*)";', dumped, re.MULTILINE))
    if not os.path.isfile(values.get("PLLIBSWIPL", "")):
        return {}
    return {"LIBSWIPL_PATH": values["PLLIBSWIPL"], "SWI_HOME_DIR": values["PLBASE"]}


def environment() -> dict[str, str]:
    """What Prolog needs set. In the C locale it could not name a folder with an accent."""
    return {"LC_ALL": "C.UTF-8"} if locale.setlocale(locale.LC_CTYPE) in ("C", "POSIX") else {}


def prolog_folder() -> Path:
    """Where `sitcalc.pl` is: inside the package in a wheel, beside `src` in a checkout."""
    package = Path(__file__).resolve().parent.parent
    packaged = package / "prolog"
    return packaged if packaged.is_dir() else package.parent.parent / "prolog"


def well_formed(text: str) -> str:
    """Without surrogates, which is how Python keeps the bytes that its locale could not decode."""
    if text.isascii():
        return text
    escapes_only = re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", text)
    return escapes_only.encode(errors="surrogateescape").decode(errors="replace")


def ascii_atom(text: str) -> str:
    """A quoted atom that means the same in any locale."""
    letters = (c if c.isascii() and c.isalnum() else f"\\U{ord(c):08x}" for c in well_formed(text))
    return f"'{''.join(letters)}'"


def server_file() -> Path:
    return prolog_folder() / "sitcalc" / "bridge" / "serve.pl"
