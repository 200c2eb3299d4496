"""PragmaNet beside PyTorch. Only `torch_model` imports PyTorch, so the tests can use the rest."""
