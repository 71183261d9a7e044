import pytest

from tests.real.clients import programs
from tests.real.clients.desk import Desk
from tests.real.clients.sandbox import NoSandbox
from tests.real.engines.install import CannotInstall
from tests.real.engines.programs import litellm_program


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The folders to put on PATH."""
    try:
        return [programs.commands_folder(), programs.node_folder()]
    except (CannotInstall, NoSandbox) as error:
        pytest.fail(str(error), pytrace=False)


@pytest.fixture
def desk(installed, tmp_path):
    try:
        opened = Desk(tmp_path, installed)
    except NoSandbox as error:
        pytest.fail(str(error), pytrace=False)
    yield opened
    opened.close()


@pytest.fixture
def with_litellm(desk):
    """LiteLLM on PATH, and a Python that has the OpenAI SDK."""
    desk.env["PATH"] = f"{litellm_program().parent}:{desk.env['PATH']}"
    # It would otherwise spend ten seconds on trying to fetch its price list.
    desk.env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
