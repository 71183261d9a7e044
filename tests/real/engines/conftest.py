import pytest

from tests.real.engines import programs
from tests.real.engines.install import CannotInstall, in_background
from tests.real.engines.lab import SGLANG_HEALTHY, VLLM_HEALTHY, VLLM_WRONG_PARSER, Lab
from tests.real.engines.model import model_gguf, ollama_template
from tests.real.engines.process import DidNotStart

_INSTALLS = (
    programs.llama_server_program,
    model_gguf,
    programs.ollama_program,
    programs.vllm_python,
    programs.sglang_python,
    programs.mlx_lm_python,
    programs.litellm_program,
)
_SLOW_TO_START = {"vllm", "vllm_with_wrong_parser", "sglang", "healthy"}


def pytest_itemcollected(item):
    """Keep the tests that share a server in one worker, or each worker would start its own."""
    if not _SLOW_TO_START.isdisjoint(item.fixturenames):
        item.add_marker(pytest.mark.xdist_group("shared"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """Say what is missing, without a traceback."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance((CannotInstall, DidNotStart)):
        report.longrepr = str(call.excinfo.value)
    return report


@pytest.fixture(scope="session")
def lab(request, tmp_path_factory):
    # A run of one file installs only what it uses.
    installs = _INSTALLS if len({item.path for item in request.session.items}) > 1 else ()
    with in_background(*installs), Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="session")
def llama_server(lab):
    return lab.enter_context(lab.llama_server())


@pytest.fixture(scope="session")
def ollama(lab):
    return lab.enter_context(lab.ollama(ollama_template()))


@pytest.fixture(scope="session")
def vllm(lab):
    return lab.enter_context(lab.vllm(*VLLM_HEALTHY))


@pytest.fixture(scope="session")
def vllm_with_wrong_parser(lab):
    return lab.enter_context(lab.vllm(*VLLM_WRONG_PARSER))


@pytest.fixture(scope="session")
def sglang(lab):
    return lab.enter_context(lab.sglang(*SGLANG_HEALTHY))


@pytest.fixture(params=["llama_server", "ollama", "vllm", "sglang"])
def healthy(request):
    """Each engine in turn, set up correctly."""
    return request.getfixturevalue(request.param)
