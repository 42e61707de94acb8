"""Python environments for frameworks and SDKs that cannot be installed beside Pleat.

    programs = environment("litellm[proxy]")
    await run(programs / "python", "script.py", env=NO_TELEMETRY)

Tests that use one are marked `hosts`.
"""

import hashlib
import subprocess
import sys
from pathlib import Path

from demo.cache import CACHE, once

UV = Path(sys.executable).with_name("uv")
NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "MEM0_TELEMETRY": "False",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def environment(*requirements: str) -> Path:
    """Return the `bin` folder of an environment with these packages, which is built only once."""
    digest = hashlib.sha256(repr((sys.version, sorted(requirements))).encode()).hexdigest()
    folder = CACHE / f"environment-{digest[:12]}"
    with once(folder.name) as needed:
        if needed:
            subprocess.run([UV, "venv", "-q", "--clear", "-p", sys.executable, folder], check=True)
            subprocess.run([UV, "pip", "install", "-q", "-p", folder, *requirements], check=True)
    return folder / "bin"
