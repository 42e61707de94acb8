"""A reference gateway: OpenAI's and Anthropic's APIs and two pages, over Pleat's client."""
