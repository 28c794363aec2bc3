"""Model files: their tables, their expressions, and SBML."""
