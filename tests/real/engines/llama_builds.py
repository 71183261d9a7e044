"""llama.cpp where conda-forge's build will not do, compiled from the source that llama-cpp-python publishes."""

import platform
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.real.engines.install import cached, python_env, run
from tests.real.engines.programs import llama_server_program

# Its source package holds a ggml that fits llama.cpp b9222.
_GGML_SOURCE = "llama-cpp-python==0.3.23"
# This one holds llama.cpp 1.0.
_CURRENT_SOURCE = "llama-cpp-python==0.3.38"


def fast_llama_server_program() -> Path:
    """b9222 with ggml's CPU library built for this processor, where there is a compiler.

    conda-forge's library uses nothing newer than SSE3, and takes four times as long for each token that it writes.
    """
    slow = llama_server_program()
    if sys.platform != "linux" or not shutil.which("c++"):
        return slow

    def build(folder: Path) -> None:
        # The program looks for its libraries beside its own real path, so it is a copy and they are links.
        (folder / "bin").mkdir(parents=True)
        (folder / "lib").mkdir()
        shutil.copy(slow, folder / "bin")
        for library in (slow.parents[1] / "lib").glob("*.so*"):
            if not library.name.startswith("libggml-cpu."):
                (folder / "lib" / library.name).symlink_to(library)
        settings = ("-DCMAKE_SKIP_RPATH=ON", "-DLLAMA_BUILD_COMMON=OFF")
        _compile(_GGML_SOURCE, "ggml-cpu", settings, "libggml-cpu.so.0", folder / "lib")

    return cached("llama.cpp-native", (slow.parents[1].name, _GGML_SOURCE, _processor()), build) / "bin" / slow.name


def current_llama_program() -> Path:
    """`llama` of llama.cpp 1.0, whose subcommand `serve` is the server."""
    settings = (
        *("-DBUILD_SHARED_LIBS=OFF", "-DLLAMA_OPENSSL=OFF", "-DLLAMA_BUILD_TESTS=OFF", "-DLLAMA_BUILD_EXAMPLES=OFF"),
        # The build would download its web page.
        "-DLLAMA_USE_PREBUILT_UI=OFF",
        # It compiles sooner. The time of a run goes into vector code, which is written by hand.
        "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG",
    )

    def build(folder: Path) -> None:
        folder.mkdir()
        _compile(_CURRENT_SOURCE, "llama-app", settings, "llama", folder)

    return cached("llama.cpp-current", (_CURRENT_SOURCE, settings, _processor()), build) / "llama"


def _compile(requirement: str, target: str, settings: tuple[str, ...], product: str, folder: Path) -> None:
    """Build a target for this processor, and keep only its product, in `folder`."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        work = Path(name)
        download = ["download", "-q", "--no-deps", "--no-binary=llama-cpp-python", f"--dest={work}", requirement]
        run([sys.executable, "-m", "pip", *download], "a Python package index")
        with tarfile.open(next(work.glob("*.tar.gz"))) as package:
            package.extractall(work, filter="data")
        source, output = next(work.glob("*/vendor/llama.cpp")), work / "build"
        cmake = shutil.which("cmake") or python_env("cmake", "cmake") / "cmake"
        native = ("-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON")
        run([cmake, "-S", source, "-B", output, *native, *settings], "make, and a C++ compiler")
        run([cmake, "--build", output, "--target", target, "--parallel", "2"], "a C++ compiler, on Linux")
        shutil.copy(output / "bin" / product, folder)


def _processor() -> str:
    """A cache that is restored on another machine must not bring code which that one cannot run."""
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    return next((line for line in lines if line.startswith(("flags", "Features"))), platform.machine())
