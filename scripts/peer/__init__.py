"""PragmaNet beside PyTorch. The tests use `agreement`, `catalogue`, `idx` and `recording`, which need no PyTorch."""
