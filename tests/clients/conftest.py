import os

from fixtures import tandem
from hub_fixtures import hub, user
from local_fixtures import machine
from ollama_fixtures import pair, pair_front, start_pair

__all__ = ["hub", "machine", "pair", "pair_front", "start_pair", "tandem", "user"]

# LiteLLM would otherwise download its table of prices.
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "NO_PROXY": "127.0.0.1"}
