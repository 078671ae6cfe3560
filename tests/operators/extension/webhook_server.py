"""The webhooks of the test bundle. It runs in a pod, and reads its certificate only once.

A Widget has `spec.colour` in v1 and `spec.color` in v2. Its size is `medium` by default, and cannot be `huge`.
"""

import base64
import json
import os
import signal
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"


def validate(request):
    refusal = {"message": f"{os.environ['VERSION']} makes no huge widgets"}
    return {"allowed": False, "status": refusal} if request["object"]["spec"]["size"] == "huge" else {"allowed": True}


def mutate(request):
    patch = [{"op": "add", "path": "/spec/size", "value": request["object"]["spec"].get("size", "medium")}]
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}


def convert(request):
    wanted = request["desiredAPIVersion"]
    field = "colour" if wanted.endswith("/v1") else "color"
    for obj in request["objects"]:
        spec = {field if name in ("colour", "color") else name: value for name, value in obj.get("spec", {}).items()}
        obj |= {"apiVersion": wanted, "spec": spec}
    return {"result": {"status": "Success"}, "convertedObjects": request["objects"]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        answer = {"/validate": validate, "/mutate": mutate, "/convert": convert}[self.path.partition("?")[0]](request)
        body = json.dumps(review | {"response": answer | {"uid": request["uid"]}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{CERTIFICATES}/tls.crt", f"{CERTIFICATES}/tls.key")
    server = ThreadingHTTPServer((os.environ["POD_IP"], 9443), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    # It serves on until the Service has forgotten it.
    signal.signal(signal.SIGTERM, lambda *_: threading.Timer(4, server.shutdown).start())
    server.serve_forever()
