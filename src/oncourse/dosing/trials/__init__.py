"""Virtual trials, which compare ways of dosing on the same patients."""
