"""`/v1/models`, in OpenAI's shape or Anthropic's."""

from aiohttp import web

from pleat.client import PleatError, Reason
from pleat.formats.json_fields import JsonObject
from pleat_gateway.exchange import caller, json_response, speaks_anthropic

routes = web.RouteTableDef()


@routes.get("/v1/models")
async def list_models(request: web.Request) -> web.Response:
    return json_response({"object": "list", "data": await _models(request), "has_more": False})


@routes.get("/v1/models/{name:.+}")
async def get_model(request: web.Request) -> web.Response:
    for model in await _models(request):
        if model["id"] == request.match_info["name"]:
            return json_response(model)
    raise PleatError(Reason.UNKNOWN_MODEL, "no such model is configured; /v1/models lists them")


async def _models(request: web.Request) -> list[JsonObject]:
    models = await caller(request).list_models()
    if speaks_anthropic(request):
        common: JsonObject = {"type": "model", "created_at": "1970-01-01T00:00:00Z"}
        return [
            {
                "id": model.name,
                **common,
                "display_name": model.name,
                "max_input_tokens": model.window,
            }
            for model in models
        ]
    common = {"object": "model", "created": 0, "owned_by": "pleat"}
    return [{"id": model.name, **common, "context_length": model.window} for model in models]
