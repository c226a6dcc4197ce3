# The paper's judge. It reads $OPENAI_API_KEY.
model: gpt-4.1-2025-04-14
base_url: https://api.openai.com/v1
seed: 42
