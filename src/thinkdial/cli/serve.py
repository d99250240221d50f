"""The command that runs the server."""

import os
import signal
import socket
import sys
from argparse import Namespace

lazy import uvicorn

from thinkdial.cli.ask import open_model
from thinkdial.cli.extras import require
from thinkdial.cli.flags import read_flags
from thinkdial.cli.terminal import aside
from thinkdial.errors import OptionError
from thinkdial.options import NO_LIMIT, AskOptions, LoadOptions, ServeOptions
lazy from thinkdial.server.app import create_app
lazy from thinkdial.server.guard import is_loopback

KEY_VARIABLE = "THINKDIAL_API_KEY"


def serve(arguments: Namespace) -> int:
    """Serve the model behind OpenAI's chat API, with a playground. Reply options set defaults."""
    arguments.api_key = arguments.api_key or os.environ.get(KEY_VARIABLE) or None
    options, loading = read_flags(arguments, ServeOptions), read_flags(arguments, LoadOptions)
    given = {n: v for n in AskOptions.model_fields if (v := getattr(arguments, n)) is not None}
    # A method such as cut may be the default while each request brings its own budget.
    example = AskOptions.parse({"budget": NO_LIMIT} | given)
    require("serve", "fastapi", "prometheus_client", "uvicorn")

    if not (options.api_key or is_loopback(options.host)):
        raise OptionError(f"host {options.host} needs a key: give --api-key or set {KEY_VARIABLE}")
    # Bound first, so that a port in use shows before the model is loaded.
    is_v6 = ":" in options.host
    listener = socket.create_server(
        (options.host, options.port),
        family=socket.AF_INET6 if is_v6 else socket.AF_INET,
        backlog=2048,
    )

    model = open_model(loading)
    model.job_for(model.driver.set_up("?", example))  # Defaults that cannot work are refused now.
    app = create_app(model, options, example.model_dump(include=set(given)))
    host = f"[{options.host}]" if is_v6 else options.host
    aside(f"Serving at http://{host}:{listener.getsockname()[1]}")
    # uvicorn raises the signal again once it has drained, which would skip Python's clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    uvicorn.Server(uvicorn.Config(app)).run([listener])
    return 0
