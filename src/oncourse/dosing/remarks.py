"""Columns of free text in a table of patients or doses."""

import re
from collections.abc import Collection
from dataclasses import replace

from oncourse.tables import Source, Table, read_table

# Only a header can tell a remark from an unknown column that matters, such as a unit or a second id.
_REMARKS = re.compile(
    r"(?<![a-z])(remark|comment|note|memo|annotation|description)s?(?![a-z])", re.IGNORECASE
)


def without_remarks(source: Source, known: Collection[str]) -> Table:
    """A table, less any column headed as remarks that is none of the `known` names."""
    table = read_table(source, wanted=known)
    remarks = [header for header in table.headers if _REMARKS.search(header)]
    wanted = {table.find(name) for name in known if _REMARKS.search(name)}
    return replace(table, frame=table.frame.drop(columns=[it for it in remarks if it not in wanted]))
