# Any OpenAI-compatible endpoint. Set reader.base_url, and reader.model if it serves another model.
backend: openai
