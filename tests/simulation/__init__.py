"""Real agents and the real diagnosis, on a modelled network and in virtual time."""
