"""Controllers, which choose each dose from the readings so far."""
