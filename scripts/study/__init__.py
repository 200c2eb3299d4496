"""Reading runs, and making the study's tables and figures from them. Only `figures` imports matplotlib."""
