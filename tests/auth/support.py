"""What the tests of access share."""

APP = "https://app.example.com"
CORS = f'[server]\ncors_origins = ["{APP}"]\n'
ASK = {"model": "anthropic/m", "prompt": "Hi"}
