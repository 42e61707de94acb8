import json
import subprocess
import sys

import pytest

from pleat_cli.main import main


def test_check_prints_the_settings_without_passwords(tmp_path, capsys):
    (tmp_path / "pleat.toml").write_text(
        'database_url = "postgresql://u:horse@db/pleat"\n'
        '[models.m]\nmodel = "openai/m"\napi_base = "http://u:horse@127.0.0.1:1/v1"\n'
    )
    assert main(["serve", "--check", "--config", str(tmp_path / "pleat.toml")]) == 0
    output = capsys.readouterr().out
    assert json.loads(output)["database_url"] == "postgresql://u:***@db/pleat"
    assert "horse" not in output


def test_only_the_service_that_runs_needs_a_safe_address(monkeypatch, capsys):
    monkeypatch.setenv("PLEAT_DISTILL__LISTEN", "0.0.0.0:1")
    assert main(["serve", "context", "--check"]) == 0
    assert main(["serve", "--check"]) == 2
    assert capsys.readouterr().err.startswith("pleat: distill.listen: other machines")


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("serve", ["opentelemetry", "litellm", "psycopg"]),
        ("gateway", ["sqlalchemy", "tiktoken", "litellm"]),
    ],
)
def test_a_command_loads_only_what_it_needs(command, unwanted):
    run = [sys.executable, "-X", "importtime", "-m", "pleat_cli", command, "--help"]
    result = subprocess.run(run, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--config" in result.stdout
    assert "grpc" in loaded
    assert not loaded.intersection(unwanted)


def test_a_terminal_that_shows_only_ascii():
    chat = json.dumps([{"role": "user", "content": "Zürich"}])
    run = [sys.executable, "-m", "pleat_cli", "fit", "-", "--model", "openai/gpt-6-sol"]
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run(run, input=chat, capture_output=True, text=True, env=ascii_only)
    assert r"Z\xfcrich" in result.stdout, result.stderr
