"""The Q-models. `registry.py` names them."""
