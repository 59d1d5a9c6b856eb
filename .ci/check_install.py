"""Uses Snug as an outsider would: from a moved install, the archive, FetchContent and pip.

check_install.py [NAME...] runs in the build environment. It needs the system's gcc 12 and CMake.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SYSTEM = {"PATH": "/usr/bin:/bin"}
GCC_12 = ["-DCMAKE_C_COMPILER=gcc-12", "-DCMAKE_CXX_COMPILER=g++-12"]
CLANG = ["-DCMAKE_C_COMPILER=clang", "-DCMAKE_CXX_COMPILER=clang++"]
TORCH = Path(os.environ["SNUG_TORCH_ENV"])
CONDA_TOOLS = ("micromamba", "mamba", "conda")
PYTORCH_AND_ITS_NEEDS = ["torch", "torchgen", "functorch", "typing_extensions.py", "sympy"]
PYTORCH_AND_ITS_NEEDS += ["mpmath", "filelock", "fsspec", "jinja2", "markupsafe", "networkx"]


def run(*words: object, env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    command = list(map(str, words))
    result = subprocess.run(
        command, env=env, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if result.returncode != 0:
        sys.exit(f"{result.stdout}\nfailed: {' '.join(command)}")
    return result.stdout


def expect(pattern: str, program: Path, *words: object, cwd: Path | None = None) -> None:
    """Runs a program with an empty environment."""
    printed = run(program, *words, env={}, cwd=cwd)
    if not re.search(pattern, printed, re.DOTALL):
        sys.exit(f"{printed}\n{program.name} did not print {pattern!r}")
    print("ok:", program.name, *(getattr(word, "name", word) for word in words), flush=True)


def build(
    project: Path, *options: str, target: str = "all", env: dict[str, str] | None = None
) -> Path:
    folder = project / "build"
    shutil.rmtree(folder, ignore_errors=True)
    run("cmake", "-S", project, "-B", folder, "--no-warn-unused-cli", *options, env=env)
    cores = len(os.sched_getaffinity(0))
    run("cmake", "--build", folder, "--target", target, "--parallel", cores, env=env)
    return folder


def require_libraries_within(file: Path, prefix: Path) -> None:
    """The build tree still exists here, so a path into it would go unnoticed."""
    for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", file, env=SYSTEM)):
        is_glibc = re.match(r"lib(c|dl|m|mvec|pthread|rt|util)\.so", name)
        if not is_glibc and not Path(path).resolve().is_relative_to(prefix):
            sys.exit(f"{file} loads {name} from {path}")


def require_no_way_back(prefix: Path) -> None:
    plugins = [*prefix.glob("lib/snug/plugins/*"), prefix / "lib/snug/codecs/images.so"]
    for file in [prefix / "bin/snug", prefix / "lib/libsnug.so", *plugins]:
        require_libraries_within(file, prefix)


def moved_install(work: Path) -> tuple[Path, Path]:
    """Its prefix, and a copy of its examples."""
    run(ROOT / "dev", "install", work / "first place")
    prefix = (work / "first place").rename(work / "moved")
    require_no_way_back(prefix)
    return prefix, shutil.copytree(prefix / "share/snug/examples", work / "examples")


def hosts(work: Path) -> None:
    """The C++ examples, with both compilers."""
    prefix, examples = moved_install(work)
    found = f"-DCMAKE_PREFIX_PATH={prefix}"
    for compiler in ("clang++", "g++"):
        modern = [found, "-GNinja", f"-DCMAKE_CXX_COMPILER={compiler}"]
        programs = build(examples / "embed", *modern)
        expect(r"^accuracy 1\n$", programs / "first")
        expect(r"accuracy (1|0\.9).*error 0\.0.*low memory: \d", programs / "tour")
    modern = [found, "-GNinja", "-DCMAKE_CXX_COMPILER=clang++", "-DCMAKE_BUILD_TYPE=Release"]
    expect(r"recomputed [1-9]", build(examples / "custom_layers", *modern) / "custom_layers")
    expect(
        r"12 recomputations.*18 hits.*w is (3|2\.99)",
        build(examples / "own_loop", *modern) / "own_loop",
    )


def on_device(programs: Path, work: Path) -> None:
    """Both twins tune a tiny model, with and without offload, and write the same adapter."""
    adapters = set()
    for name in ("on_device", "on_device_c"):
        for offload in ([], [work / "offload"]):
            model = ROOT / "tests/fixtures/pretrained/llama"
            expect(r"loss .* added \d+", programs / name, model, work / name, 48, *offload)
            adapters.add((work / name / "adapter_model.safetensors").read_bytes())
    if len(adapters) > 1:
        sys.exit("the on_device examples wrote different adapters")


def installed(work: Path) -> None:
    """One host in C++ and one in C, the command, its ranks and a plugin."""
    prefix, examples = moved_install(work)
    found = f"-DCMAKE_PREFIX_PATH={prefix}"
    programs = build(
        examples / "embed", found, "-GNinja", "-DCMAKE_CXX_COMPILER=clang++", target="first"
    )
    expect(r"^accuracy 1\n$", programs / "first")

    expect(r"^0110\n$", build(examples / "embed_c", found, *GCC_12, env=SYSTEM) / "xor")
    pkg_config = SYSTEM | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "snug", env=pkg_config).split()
    for compiler in ("gcc-12", "g++-12"):
        run(compiler, examples / "embed_c/xor.c", "-o", work / "xor", *flags, env=SYSTEM)
        expect(r"^0110\n$", work / "xor")

    on_device(build(examples / "on_device", found, "-GNinja", *CLANG), work)

    ranks = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 2, "--mca", "btl", "self,sm"]
    libraries = f"LD_LIBRARY_PATH={os.environ['CMAKE_PREFIX_PATH']}/lib"
    if "one of 2 ranks" not in run(
        *ranks, "-x", libraries, prefix / "bin/snug", "plan", examples / "mlp.json"
    ):
        sys.exit("the installed command did not find its ranks")

    snug, template = prefix / "bin/snug", examples / "plugin_template"
    for plugin in sorted(build(template, found, *GCC_12, env=SYSTEM).glob("*.so")):
        expect(r"^ok", snug, "plugins", "--check", plugin)
    expect(r"strategy even_bytes, batch 512", snug, "train", template / "run.json")
    halves = ["--set", 'checkpointing={"strategy": "halves"}']
    expect(r"strategy halves", snug, "train", template / "run.json", *halves)


def archive(work: Path) -> None:
    run("tar", "-xf", run(ROOT / "dev", "package").splitlines()[-1], "-C", work)
    (prefix,) = work.iterdir()
    require_no_way_back(prefix)
    expect(r"Trained for 20", prefix / "bin/snug", "train", prefix / "share/snug/examples/mlp.json")


def committed_copy(work: Path) -> Path:
    source = work / "snug"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns("build", ".*"))
    git = ["git", "-c", "user.name=ci", "-c", "user.email=ci@localhost"]
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Snug"]):
        run(*git, *words, cwd=source)
    return source


def fetched(work: Path) -> None:
    """This is also the build with gcc."""
    source = committed_copy(work)
    options = ["-DCMAKE_C_COMPILER=gcc", "-DCMAKE_CXX_COMPILER=g++", "-DSNUG_WERROR=ON"]
    options += ["-GNinja", "-DCMAKE_BUILD_TYPE=Release"]
    options += [f"-DSNUG_URL={source.as_uri()}", "-DSNUG_TAG=main"]
    folder = build(source / "examples/fetch_content", *options)
    expect(r"^accuracy 1\n$", folder / "first")
    run("cmake", "--build", folder, "--target", "snug")
    expect(
        r"Trained for 20",
        folder / "_deps/snug-build/bin/snug",
        "train",
        source / "examples/mlp.json",
    )


def libtorch(work: Path) -> None:
    run(ROOT / "dev", "install", work / "first place", "torch")
    prefix = (work / "first place").rename(work / "moved")
    example = shutil.copytree(ROOT / "examples/libtorch", work / "example")
    options = [f"-DCMAKE_PREFIX_PATH={prefix};{TORCH}", "-GNinja", "-DCMAKE_CXX_COMPILER=g++"]
    expect(
        r"for [1-9]\d*% more.*loss 1\.[3-6].*loss 0\.[0-4]", build(example, *options) / "budgeted"
    )


def wheel(work: Path) -> None:
    """From a git URL, with the system's tools alone, into an environment that has only PyTorch."""
    source = committed_copy(work)
    run(TORCH / "bin/python", "-m", "venv", work / "venv")
    (packages,) = (work / "venv").glob("lib/*/site-packages")
    for name in PYTORCH_AND_ITS_NEEDS:
        for path in TORCH.glob(f"{packages.relative_to(work / 'venv')}/{name}"):
            (packages / path.name).symlink_to(path)
    managers = {Path(found).parent for tool in CONDA_TOOLS if (found := shutil.which(tool))}
    plain = {key: value for key, value in os.environ.items() if not key.startswith("CMAKE_")}
    plain["PATH"] = ":".join([SYSTEM["PATH"], *map(str, managers)])
    plain["SNUG_ENV"] = os.environ["CMAKE_PREFIX_PATH"]  # or it would be installed once more
    run(work / "venv/bin/pip", "install", "--no-deps", f"git+{source.as_uri()}", env=plain)

    for file in packages.glob("snug_torch/lib/**/*.so"):
        require_libraries_within(file, packages)
    example = ROOT / "examples/pytorch/budgeted.py"
    expect(r"for [1-9]\d*% more.*loss 4.*loss 0", work / "venv/bin/python", example)


if __name__ == "__main__":
    checks = {
        check.__name__: check for check in (installed, hosts, archive, libtorch, wheel, fetched)
    }
    for name in sys.argv[1:] or checks:
        with tempfile.TemporaryDirectory() as temporary:
            checks[name](Path(temporary).resolve())
