"""Runs in LangChain's environment: one agent, as `test_langchain.py` describes it in JSON."""

import asyncio
import json
import sys

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.exceptions import ModelError

from pleat.integrations.langchain import PleatMiddleware

job = json.loads(sys.argv[1])


def read_page(page: int) -> str:
    """Return one page of the report."""
    return job["pages"][page]


async def stream(agent, *arguments):
    return [state async for state in agent.astream(*arguments, stream_mode="values")][-1]


model = init_chat_model(api_key="unused", max_retries=0, streaming=True, **job["model"])
agent = create_agent(model, [read_page], system_prompt="Be brief.", middleware=[PleatMiddleware()])
run = {"messages": job["messages"]}, {"thread_id": "t1", "tenant": "shop", "user_id": "ana"}
try:
    state = asyncio.run(stream(agent, *run)) if job["async"] else agent.invoke(*run)
    print(json.dumps({"texts": [message.text for message in state["messages"]]}))
except ModelError as error:
    print(json.dumps({"error": type(error).__name__, "message": str(error)}))
