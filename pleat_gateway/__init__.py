"""A reference gateway: the OpenAI API and two pages, over the gRPC client."""
