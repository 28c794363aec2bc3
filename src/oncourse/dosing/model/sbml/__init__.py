"""An SBML model as the tables of a model file. What cannot be carried over is refused by name."""

from oncourse.dosing.model.sbml.tables import read_sbml

__all__ = ["read_sbml"]
