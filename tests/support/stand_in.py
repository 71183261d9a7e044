"""The demo's stand-in for vLLM, in a thread of the test."""

import contextlib
import threading

from roofline_mcp.demo import scripted_model
from roofline_mcp.demo.backend import StandIn, checked_command
from roofline_mcp.demo.scripted_model import MODEL_FOLDER


@contextlib.contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


def stand_in(parser="hermes", *flags, model=scripted_model.write):
    """A context manager for a stand-in on a free port; see its `url`. No parser means no parser flags."""
    parser_flags = ["--enable-auto-tool-choice", "--tool-call-parser", parser] if parser else []
    words = ["serve", str(MODEL_FOLDER), "--served-model-name", "stand-in", "--port", "0", *parser_flags, *flags]
    return serving(StandIn(checked_command(words), model))
