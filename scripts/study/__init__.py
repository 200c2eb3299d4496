"""Making and reading the study's runs. Only `drawing`, `figures` and `report` need matplotlib."""
