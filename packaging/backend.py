"""What pip calls to build Snug from source. It gets the wheel of `./dev package`."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path
from typing import Any

Settings = dict[str, Any] | None


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    if config_settings:
        raise SystemExit(f"Snug's build takes no settings, such as {min(config_settings)}")
    # pip's isolation is for the Python that it runs, and would hide the toolchain's own packages.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    subprocess.run(["./dev", "package", "wheel"], env=plain, check=True)
    (wheel,) = Path("build/package").glob("*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    release = f"{project['name']}-{project['version']}"
    facts = f"Metadata-Version: 2.2\nName: {project['name']}\nVersion: {project['version']}\n"
    archive = Path(sdist_directory, f"{release}.tar.gz")
    words = [f"--prefix={release}/", f"--add-virtual-file={release}/PKG-INFO:{facts}"]
    subprocess.run(["git", "archive", *words, "--output", archive, "HEAD"], check=True)
    return archive.name
