"""A web service that does at its start what its environment asks for."""

import importlib
import json
import logging
import os
import socket
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
log = logging.getLogger("shop")


def connect(host):
    try:
        socket.create_connection((host, 8080), timeout=5).close()
    except OSError as error:
        raise RuntimeError("the application could not start") from error


def main():
    for number in range(40):
        log.info("loaded route %d", number)
    log.info("currency is %s", os.environ["CURRENCY"])
    importlib.import_module(os.environ.get("PLUGIN", "csv"))
    json.loads(os.environ.get("FEATURES", "{}"))
    Path(os.environ.get("PID_FILE", "/tmp/shop.pid")).write_text(str(os.getpid()))
    if host := os.environ.get("CACHE_HOST"):
        connect(host)
    HTTPServer(("", int(os.environ.get("PORT", 8080))), SimpleHTTPRequestHandler).serve_forever()


try:
    main()
finally:
    log.info("shutting down")
