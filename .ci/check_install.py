"""Uses Snug as an outsider would: from a moved install, the archive, FetchContent and pip.

check_install.py [NAME...] runs in the build environment. It needs the system's gcc 12 and CMake.
"""

import json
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
CONVOLUTION = ROOT / "tests/install/convolution.json"
GLIBC = "c|dl|m|mvec|pthread|rt|util"
MANYLINUX = GLIBC + r"|stdc\+\+|gcc_s"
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


def loss_of_convolution(snug: Path) -> str:
    """As a pattern. It needs oneDNN and a team of threads."""
    printed = run(snug, "train", CONVOLUTION, "--json", env={}).splitlines()[-1]
    return re.escape(f"loss {json.loads(printed)['loss']:.17g}")


def require_libraries_within(file: Path, prefix: Path, from_system: str = GLIBC) -> None:
    """The build tree still exists here, so a path into it would go unnoticed."""
    for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", file, env=SYSTEM)):
        is_systems = re.match(rf"(/usr)?/lib/.*/lib({from_system})\.so", path)
        if not is_systems and not Path(path).resolve().is_relative_to(prefix):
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
    """Hosts in C++ and in C, the command, its ranks and a plugin."""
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

    openmp_host = ["g++-12", "-fopenmp", f"-I{prefix}/include", "-o", work / "host"]
    run(*openmp_host, ROOT / "tests/install/host_with_openmp.cpp", env=SYSTEM)
    loss = loss_of_convolution(ROOT / "build/release/bin/snug")
    expect(f"^6 threads, {loss}\n$", work / "host", prefix / "lib/libsnug.so", CONVOLUTION)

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
    run(ROOT / "dev", "package")
    run("tar", "-xf", *ROOT.glob("build/package/*.tar.gz"), "-C", work)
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


def add_pytorch(venv: Path) -> None:
    """The adapters' own, which saves a download."""
    (packages,) = venv.glob("lib/*/site-packages")
    for name in PYTORCH_AND_ITS_NEEDS:
        for path in TORCH.glob(f"{packages.relative_to(venv)}/{name}"):
            if not (packages / path.name).exists():
                (packages / path.name).symlink_to(path)


def use_engine(venv: Path, work: Path) -> None:
    for file in venv.glob("lib/*/site-packages/snug*/lib/**/*.so"):
        require_libraries_within(file, venv, MANYLINUX)
    python, examples = venv / "bin/python", ROOT / "examples/python"
    expect(r"Trained for 2", venv / "bin/snug", "train", CONVOLUTION)
    expect(r"predicted peak.*accuracy (1|0\.9)", python, examples / "trainer.py")
    model = ROOT / "tests/fixtures/pretrained/llama"
    expect(
        r"step=1,.*\d+ updates in", python, examples / "tune.py", model, work / venv.name / "out"
    )


def use_pytorch(venv: Path) -> None:
    add_pytorch(venv)
    python = venv / "bin/python"
    expect(r"for [1-9]\d*% more.*loss 4.*loss 0", python, ROOT / "examples/pytorch/budgeted.py")
    loss = loss_of_convolution(venv / "bin/snug")
    for order in (("snug", "torch"), ("torch", "snug")):
        expect(loss, python, ROOT / "tests/install/beside_pytorch.py", *order)


def wheel(work: Path) -> None:
    """In clean environments of Python 3.11, and of 3.12, which takes the stable ABI's modules."""
    run(ROOT / "dev", "package", "wheel")
    for name, base in {"oldest": TORCH, "stable": ROOT / "build/wheel-env"}.items():
        run(base / "bin/python", "-m", "venv", work / name)
        run(work / name / "bin/pip", "install", "--no-compile", *ROOT.glob("build/package/*.whl"))
        use_engine(work / name, work)
    (adapter,) = work.glob("stable/lib/*/site-packages/snug_torch/lib")
    expect(r"abi3", work / "stable/bin/python", "-c", "import native; print(native)", cwd=adapter)
    use_pytorch(work / "oldest")


def from_git(work: Path) -> None:
    """pip builds the wheel, with the system's tools and a conda alone."""
    source, venv = committed_copy(work), work / "venv"
    run(TORCH / "bin/python", "-m", "venv", venv)
    managers = {Path(found).parent for tool in CONDA_TOOLS if (found := shutil.which(tool))}
    plain = {key: value for key, value in os.environ.items() if not key.startswith("CMAKE_")}
    plain["PATH"] = ":".join([SYSTEM["PATH"], *map(str, managers)])
    plain["SNUG_ENV"] = os.environ["CMAKE_PREFIX_PATH"]  # or it would be installed once more
    run(venv / "bin/pip", "install", f"git+{source.as_uri()}", env=plain)
    use_engine(venv, work)
    use_pytorch(venv)


if __name__ == "__main__":
    every = (installed, wheel, hosts, archive, libtorch, from_git, fetched)
    checks = {check.__name__: check for check in every}
    for name in sys.argv[1:] or checks:
        with tempfile.TemporaryDirectory() as temporary:
            checks[name](Path(temporary).resolve())
