import pytest

from tests.real.engines import prepare
from tests.real.engines.install import CannotInstall, in_background
from tests.real.engines.lab import SGLANG_HEALTHY, VLLM_HEALTHY, VLLM_WRONG_PARSER, Lab
from tests.real.engines.llama_builds import fast_llama_server_program
from tests.real.engines.model import ollama_template
from tests.real.engines.process import DidNotStart

# Fixtures that are slow to start, by the group of the tests that use them.
_GROUPS = {
    "shared": {"vllm", "vllm_with_wrong_parser", "sglang", "healthy"},
    "llama_server": {"llama_server"},
    "vllm_without_flags": {"vllm_without_flags"},
    "mlx_lm": {"mlx_lm"},
    "dynamo": {"front_end"},
    "readers": {"readers"},
    "cluster": {"cluster"},
}


def pytest_itemcollected(item):
    """Keep the tests that share a server in one worker, or each worker would start its own."""
    if group := next((group for group, fixtures in _GROUPS.items() if fixtures & set(item.fixturenames)), None):
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Whatever keeps one worker for minutes starts early, so that no core is idle at the end."""

    def turn(item):
        if item.path.name == "test_restart_in_guest.py":
            return 0
        if item.get_closest_marker("xdist_group"):
            return 1
        return 2 if "lab" in item.fixturenames else 3

    items.sort(key=turn)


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
    installs = prepare.ENGINES if len({item.path for item in request.session.items}) > 1 else ()
    with in_background(*installs), Lab(tmp_path_factory.mktemp("lab"), fast_llama_server_program) as lab:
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
