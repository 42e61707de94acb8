"""A real `pleat` process on the local model, or on the one that PLEAT_DEMO_MODEL names."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from demo.local_model import local_model
from demo.processes import free_port, running

OWN_MODEL = os.environ.get("PLEAT_DEMO_MODEL")


@contextmanager
def model_settings(window: int) -> Iterator[dict[str, object]]:
    """A `[models.NAME]` section. `window` is what the local model is served with."""
    if OWN_MODEL:
        options = ("api_base", "api_key_env")
        given = {name: os.environ.get(f"PLEAT_DEMO_{name.upper()}") or None for name in options}
        yield {"model": OWN_MODEL, **given}
    else:
        with local_model(window=window) as model:
            # Ollama lists no window until it has loaded the model.
            yield {"model": f"ollama_chat/{model.name}", "api_base": model.url, "window": window}


def settings_for(model: Mapping[str, object], folder: Path) -> dict[str, str]:
    """Each setting, by its variable's name. Everything listens on a free port."""
    return {
        "DATABASE_URL": f"sqlite:///{folder}/pleat.db",
        "MODELS__UTILITY_MODEL": json.dumps(model),
        **{
            name: f"127.0.0.1:{free_port()}"
            for name in ("CONTEXT__LISTEN", "DISTILL__LISTEN", "METRICS_LISTEN", "GATEWAY__LISTEN")
        },
    }


def pleat(settings: Mapping[str, str], folder: Path) -> AbstractContextManager[object]:
    """Run `pleat serve --gateway`, without the user's own settings, with its log in `folder`."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PLEAT_")}
    return running(
        [sys.executable, "-m", "pleat_cli", "serve", "--gateway"],
        int(settings["GATEWAY__LISTEN"].rpartition(":")[2]),  # It is the last to open.
        folder / "pleat.log",
        inherited | {f"PLEAT_{name}": value for name, value in settings.items()},
    )
