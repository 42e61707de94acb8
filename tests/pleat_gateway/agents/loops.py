"""One tool loop for each Python framework: `python loops.py NAME URL`. It prints the last answer.

Each is written as its own docs would have it, with only the base URL and the model changed.
"""

import asyncio
import sys

QUESTION = "Read the report, page by page."


def read_page(number: int) -> str:
    """Read one page of the report."""
    return f"Page {number}. " + " ".join(f"Row {number}.{row} sold {row * 7}." for row in range(60))


def openai_agents(url):
    from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool

    agent = Agent(name="Reader", model="m", tools=[function_tool(read_page)])
    config = RunConfig(model_provider=OpenAIProvider(base_url=f"{url}/v1"))

    async def streamed():
        result = Runner.run_streamed(agent, QUESTION, run_config=config, max_turns=20)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return asyncio.run(streamed())


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIResponsesModel("m", provider=OpenAIProvider(base_url=f"{url}/v1"))
    return Agent(model, tools=[read_page]).run_sync(QUESTION).output


def langchain(url, model="openai:m", path="/v1"):
    from langchain.agents import create_agent
    from langchain.chat_models import init_chat_model

    agent = create_agent(init_chat_model(model, base_url=url + path), [read_page])
    return agent.invoke({"messages": [("user", QUESTION)]})["messages"][-1].text


def langchain_anthropic(url):
    return langchain(url, "anthropic:m", "")


def anthropic(url):
    from anthropic import Anthropic, beta_tool

    runner = Anthropic(base_url=url).beta.messages.tool_runner(
        model="m",
        max_tokens=500,
        tools=[beta_tool(read_page)],
        messages=[{"role": "user", "content": QUESTION}],
        stream=True,
    )
    return runner.until_done().content[-1].text


if __name__ == "__main__":
    print(globals()[sys.argv[1]](sys.argv[2]))
