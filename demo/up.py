"""`make up`: both services and the gateway, until Ctrl-C. What they store is kept in .cache/up."""

import os
import signal
from pathlib import Path

from demo.processes import exit_on_signals, is_listening
from demo.stack import model_settings, pleat, settings_for

FOLDER = Path(__file__).parents[1] / ".cache/up"
USUAL_PORTS = {
    "GATEWAY__LISTEN": 8000,
    "CONTEXT__LISTEN": 50051,
    "DISTILL__LISTEN": 50052,
    "METRICS_LISTEN": 9464,
}


def main() -> None:
    exit_on_signals()
    FOLDER.mkdir(parents=True, exist_ok=True)
    with model_settings(window=2048) as model:
        settings = settings_for(model, FOLDER) | {
            name: f"127.0.0.1:{port}"
            for name, port in USUAL_PORTS.items()
            if not is_listening(port)
        }
        with pleat("serve", settings, FOLDER), pleat("gateway", settings, FOLDER):
            site = f"http://{settings['GATEWAY__LISTEN']}"
            print(
                f"Chat        {site}",
                f"Review      {site}/review",
                f"OpenAI API  {site}/v1   (model: utility_model, which is {model['model']})",
                f"gRPC        {settings['CONTEXT__LISTEN']} (context), "
                f"{settings['DISTILL__LISTEN']} (distill)",
                f"Metrics     http://{settings['METRICS_LISTEN']}/metrics",
                f"Logs        {os.path.relpath(FOLDER)}",
                "Ctrl-C stops it all.",
                sep="\n",
                flush=True,
            )
            signal.pause()


if __name__ == "__main__":
    main()
