"""Check what CI's one environment cannot: other installs, versions, processors and databases.

It takes some 15 minutes, and needs `uv`, `git` and PostgreSQL's server programs. Give names to run
only some of the checks.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KERNEL_TESTS = ["tests/kernels/test_nearest.py", "tests/tree", "tests/methods"]


def run(*command, cwd=ROOT, **environment):
    subprocess.run([*map(str, command)], cwd=cwd, env=os.environ | environment, check=True)


def install(folder, *requirements, python=sys.executable):
    run("uv", "venv", "--quiet", "--python", python, folder / "env")
    run("uv", "pip", "install", "--quiet", "--python", folder / "env", *requirements)
    return folder / "env" / "bin"


def main_job(folder, programs, *prefix, **environment):
    work = folder / "work"
    work.mkdir(exist_ok=True)
    shutil.copy(ROOT / "datasets" / "flights.parquet", work)
    job = ["fit", "flights.parquet", "-k", 5, "-m", "model", "-o", "labels.parquet", "--quiet"]
    run(*prefix, programs / "streamclust", *job, cwd=work, **environment)


def wheel(folder):
    run("uv", "build", "--quiet", "--wheel", "--out-dir", folder)
    programs, home = install(folder, *folder.glob("*.whl")), folder / "home"
    home.mkdir()
    run("chmod", "-R", "a-w", folder / "env", home)
    # Root writes anywhere, unless it gives that right up.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    main_job(folder, programs, *prefix, HOME=str(home), XDG_CACHE_HOME="", NUMBA_CACHE_DIR="")
    run("chmod", "-R", "u+w", folder)
    assert not any(home.iterdir())
    main_job(folder, programs)


def git_url(folder):
    main_job(folder, install(folder, f"git+{ROOT.as_uri()}"))


def lowest_versions(folder):
    """Of streamclust's own dependencies. The tools of the tests are as new as those allow."""
    pins = folder / "pins.txt"
    run(
        "uv",
        "pip",
        "compile",
        "--quiet",
        "--no-deps",
        "--resolution",
        "lowest-direct",
        "pyproject.toml",
        "-o",
        pins,
    )
    run(install(folder, "--constraint", pins, "--editable", ".[test]") / "pytest")


def newest_python(folder):
    run(
        install(folder, "--editable", ".[test]", python=os.environ.get("NEWEST_PYTHON", "3.14"))
        / "pytest"
    )


def processors(folder):
    """AVX2 alone with bounds checks; then no vector extension, which takes Arm's paths."""
    pytest = install(folder, "--editable", ".[test]") / "pytest"
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi2,+sse4.2"}
    run(pytest, *KERNEL_TESTS, NUMBA_BOUNDSCHECK="1", **avx2)
    run(pytest, *KERNEL_TESTS, NUMBA_CPU_NAME="generic")


def postgres(folder):
    """Exported queries, on a server of this check's own."""
    run(install(folder, "--editable", ".[test]") / "python", "-m", "scripts.check_exports")


CHECKS = {
    check.__name__: check
    for check in (wheel, git_url, lowest_versions, newest_python, processors, postgres)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CHECKS:
        print(f"\n## {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            CHECKS[name](Path(scratch))
