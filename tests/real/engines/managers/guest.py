"""A User-Mode Linux guest with a real systemd, Docker and sudo, which runs the tests in tests/real/guest.

It has its own kernel, control groups and loopback, and no network device. Nothing is installed on the host.
By hand: `python -m tests.real.engines.managers.guest tests/real/guest -k sudo`.
"""

import compileall
import contextlib
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.real.engines.install import CannotInstall, cached, conda_program, run

_CHECKOUT = Path(__file__).resolve().parents[4]
_PACKAGES = ("user-mode-linux", "docker.io", "sudo", "systemd", "dbus", "kmod")
_LONGEST_RUN_S = 1500
# The checkout is read-only there, and each plugin would be compiled anew.
_BARE_PYTEST = ("-m", "pytest", "-p", "no:cacheprovider", "--disable-plugin-autoload")
_JOB = """\
export HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1
mkdir -p /usr/local/lib/docker/cli-plugins
install /share/docker-compose /usr/local/lib/docker/cli-plugins
cd {checkout}
{command} >/share/output 2>&1
echo $? >/share/status
sync
systemctl poweroff --force --force
"""
# Before each command, `docker` starts its plugin once more to ask what it is. A start is slow in the guest.
# A shell would set PWD anew, which Compose files use. Every Debian has Perl.
_COMPOSE_PLUGIN = """\
#!/usr/bin/perl
$ARGV[0] eq '{question}' or exec q({compose}), @ARGV;
print <<'END';
{answer}
END
"""


def programs():
    """The folder of Debian's packages, and Compose."""
    return _packages(), conda_program("docker-compose")


def run_in_guest(argv):
    """Boot a guest, run the command there as root in the checkout, and return how it finished."""
    packages, compose = programs()
    # The guest cannot write bytecode, and would compile the product anew in each process.
    compileall.compile_dir(_CHECKOUT / "src", quiet=1)
    seen = {_CHECKOUT, Path(sys.prefix), Path(sys.base_prefix), compose.parents[1]}
    with tempfile.TemporaryDirectory() as folder:
        share = Path(folder)
        (share / "folders").write_text("".join(f"{path}\n" for path in sorted(seen) if not path.is_relative_to("/usr")))
        (share / "docker-compose").write_text(_plugin(compose))
        (share / "job").write_text(_JOB.format(command=shlex.join(argv), checkout=shlex.quote(str(_CHECKOUT))))
        _boot(packages, share)
        output, status, console = (_text(share / name) for name in ("output", "status", "console"))
    if not status:
        return subprocess.CompletedProcess(argv, 125, f"The guest did not finish.\n{output}\n{console[-4000:]}")
    return subprocess.CompletedProcess(argv, int(status), output)


def pytest_in_guest(*arguments):
    return run_in_guest([sys.executable, *_BARE_PYTEST, "-v", *arguments])


def _plugin(compose):
    question = "docker-cli-plugin-metadata"
    answer = subprocess.run([compose, question], check=True, stdout=subprocess.PIPE, text=True).stdout
    return _COMPOSE_PLUGIN.format(question=question, compose=compose, answer=answer)


def _boot(packages, share):
    init = shutil.copy(Path(__file__).with_name("guest_init.sh"), share)
    options = f"mem=2G uml_dir={share} rootfstype=hostfs rootflags=/ ro con=null con0=null,fd:1 quiet".split()
    argv = [packages / "usr/bin/linux.uml", *options, f"init={init}", f"PACKAGES={packages}", f"SHARE={share}"]
    with (share / "console").open("wb") as console:
        streams = {"stdin": subprocess.DEVNULL, "stdout": console, "stderr": console}
        kernel = subprocess.Popen(argv, env={"TMPDIR": "/dev/shm"}, start_new_session=True, **streams)
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            kernel.wait(_LONGEST_RUN_S)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(kernel.pid, signal.SIGKILL)
        kernel.wait()


def _text(path):
    return path.read_text(errors="replace") if path.exists() else ""


def _packages():
    """Debian's packages, with the libraries that the host lacks, unpacked to be laid over its /usr."""
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        raise CannotInstall("The guest needs Debian on x86-64: it boots the package user-mode-linux.")

    def build(folder):
        for name in ("lists", "archives"):
            (folder / "apt" / name / "partial").mkdir(parents=True)
        settings = [f"Dir::State::lists={folder}/apt/lists", f"Dir::Cache={folder}/apt", "Debug::NoLocking=1"]
        apt = ["apt-get", "-qqy", *(word for setting in settings for word in ("-o", setting))]
        run([*apt, "update"], "Debian's package index")
        run([*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *_PACKAGES], "that index")
        for name in ("bin", "sbin", "lib"):
            (folder / "usr" / name).mkdir(parents=True)
            (folder / name).symlink_to(f"usr/{name}")
        unpack = 'dpkg --fsys-tarfile "$0" | tar -x --keep-directory-symlink --no-same-permissions -C "$1"'
        for package in (folder / "apt/archives").glob("*.deb"):
            run(["bash", "-o", "pipefail", "-c", unpack, package, folder], "dpkg and tar")
        shutil.rmtree(folder / "apt")

    return cached("guest", _PACKAGES, build)


if __name__ == "__main__":
    finished = pytest_in_guest(*sys.argv[1:])
    print(finished.stdout)
    sys.exit(finished.returncode)
