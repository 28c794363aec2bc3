"""The models that are no part of Q: propensity, censoring, transitions and missing outcomes."""
