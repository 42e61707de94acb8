"""One server for all the providers, which tells them apart by their paths."""

import base64
import io
import json
import re
from types import SimpleNamespace

from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from PIL import Image

from tests.providers.hosted.claude import Converse, Messages
from tests.providers.hosted.gemini import GenerateContent
from tests.providers.hosted.openai import ChatCompletions, Responses
from tests.support.model_server import Call, ModelServer, Refuse
from tests.support.model_server.script import tokens_in

KEY = "dummy-key"
AWS = SimpleNamespace(access_key="DUMMYACCESSKEY", secret_key="dummy-secret", token=None)
_GOOGLE_TOKEN = "dummy-google-token"
_IMAGE = re.compile(r"iVBORw0KGgo[\w+/=]+")  # The tests' images are PNGs.
_OPAQUE = re.compile(r"[\w+/=]{200,}")


class HostedServer(ModelServer):
    def __init__(self):
        super().__init__()
        self.problems = []  # Why each request that broke a rule was rejected.
        self._cache = set()

    async def _post(self, request):
        if request.path == "/token":  # Where a Google service account signs in.
            return web.json_response({"access_token": _GOOGLE_TOKEN, "expires_in": 3600})
        return await super()._post(request)

    async def _read(self, request):
        text, path = await request.text(), request.path
        body = json.loads(text)
        in_path = re.search(r"/(?:models?|deployments)/([^/]+?)(?::stream|/)", path)
        model = self.model(in_path[1] if in_path else body["model"])
        tokens = tokens_in(_OPAQUE.sub("", text)) + 500 * len(_IMAGE.findall(text))
        call = Call(path, request.headers, body, tokens)
        if path.endswith("/converse-stream"):
            dialect = Converse(call, self._cache)
        elif path.endswith(("/v1/messages", ":streamRawPredict")):
            dialect = Messages(call, self._cache)
        elif path.endswith(":streamGenerateContent"):
            dialect = GenerateContent(call)
        else:
            dialect = Responses(call) if path.endswith("/responses") else ChatCompletions(call)
        dialect.signed_in = _is_signed_in(request, text)
        return model, dialect

    def _objection(self, model, call, dialect):
        if not dialect.signed_in:
            return Refuse(401, "The credentials are missing or wrong.")
        if problem := next(dialect.problems(), None) or _image_problem(call):
            self.problems.append(problem)
            return Refuse(400, problem)
        if model.window and call.tokens > model.window:
            return Refuse(400, dialect.overflow(model.window))
        return None


def _is_signed_in(request, text):
    path, headers = request.path, request.headers
    if path.startswith("/model/"):
        return _has_aws_signature(request, text)
    if "/projects/" in path:
        return headers.get("Authorization") == f"Bearer {_GOOGLE_TOKEN}"
    if path.endswith("/v1/messages"):
        return headers.get("x-api-key") == KEY and "anthropic-version" in headers
    if path.endswith(":streamGenerateContent"):
        return headers.get("x-goog-api-key") == KEY
    bearer = headers.get("Authorization") == f"Bearer {KEY}"
    if path.startswith("/openai/"):
        versioned = path.startswith("/openai/v1/") or "api-version" in request.query
        return versioned and (bearer or headers.get("api-key") == KEY)
    return bearer


def _has_aws_signature(request, text):
    pattern = r"/\d+/([\w-]+)/bedrock/aws4_request, SignedHeaders=(.+), Signature=(\w+)"
    if not (given := re.search(pattern, request.headers.get("Authorization", ""))):
        return False
    headers = {name: request.headers[name] for name in given[2].split(";")}
    again = AWSRequest("POST", f"http://{request.host}{request.raw_path}", headers, text.encode())
    again.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = SigV4Auth(AWS, "bedrock", given[1])
    signed = signer.string_to_sign(again, signer.canonical_request(again))
    return signer.signature(signed, again) == given[3]


def _image_problem(call):
    for data in _IMAGE.findall(json.dumps(call.body)):
        try:
            Image.open(io.BytesIO(base64.b64decode(data))).verify()
        except (OSError, ValueError):
            return "Could not process image"
    return None
