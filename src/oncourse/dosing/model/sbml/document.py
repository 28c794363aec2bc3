"""An SBML file, opened and flattened, and its unit of time."""

import graphlib
from typing import NoReturn
from xml.parsers import expat

from oncourse.errors import InputError, import_extra

DAY, YEAR = 86400, 365.25 * 86400
SECONDS = {
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": DAY,
    "week": 7 * DAY,
    "month": YEAR / 12,
    "year": YEAR,
}
MAX_XML_DEPTH = 200
MAX_SUBMODELS = 500
# `comp` is flattened, and the other two only draw the model.
PACKAGES = ("comp", "layout", "render")


class Document:
    def __init__(self, text: str, source: str) -> None:
        _check_xml(text, source)
        self.source, self.libsbml = source, import_extra("libsbml", "sbml", f"Reading {source}")
        self._document = document = self.libsbml.readSBMLFromString(text)
        namespaces = document.getNamespaces()
        for uri in (namespaces.getURI(i) for i in range(namespaces.getLength())):
            parts = uri.split("/")
            if "/sbml/level3/" in uri and len(parts) > 7 and parts[6] not in PACKAGES:
                self.refuse(f"the SBML package {parts[6]!r}")
        self._check_errors()
        if document.getModel() is None:
            raise InputError(f"{source} holds no SBML model.")
        if document.isPackageEnabled("comp"):
            self._flatten()
        self.model = document.getModel()

    def refuse(self, what: str) -> NoReturn:
        raise InputError(f"{self.source} has {what}, which oncourse does not support. Remove or rewrite it.")

    def units_a_day(self, stated: str | None) -> float:
        """How many of the file's units of time make a day. A unit that is `stated` overrides the file's."""
        if stated:
            return DAY / SECONDS[stated]
        definition = self.model.getUnitDefinition(self.model.getTimeUnits() or "time")
        units = list(definition.getListOfUnits()) if definition else []
        if len(units) == 1 and units[0].isSecond() and units[0].getExponentAsDouble() == 1:
            seconds: float = units[0].getMultiplier() * 10.0 ** units[0].getScale()
            if seconds > 1:
                return DAY / seconds
        raise InputError(
            f"{self.source} declares no unit of time, or seconds, which editors write when nobody chose. "
            f'Say which in the model file, as in sbml_time_unit = "day": one of {", ".join(SECONDS)}.'
        )

    def _check_errors(self) -> None:
        for error in map(self._document.getError, range(self._document.getNumErrors())):
            if error.isError() or error.isFatal():
                cause = " ".join(error.getShortMessage().split())
                raise InputError(f"{self.source} is not valid SBML: line {error.getLine()}: {cause}.")

    def _flatten(self) -> None:
        document, comp = self._document, self._document.getPlugin("comp")
        for external in comp.getListOfExternalModelDefinitions():
            self.refuse(f"a submodel in another file, {external.getSource()!r}")
        parts = {
            model.getId(): [it.getModelRef() for it in model.getPlugin("comp").getListOfSubmodels()]
            for model in (*comp.getListOfModelDefinitions(), document.getModel())
        }
        count: dict[str, int] = {}
        try:
            for name in graphlib.TopologicalSorter(parts).static_order():
                count[name] = sum(1 + count[it] for it in parts.get(name, []))
        except graphlib.CycleError as error:
            self.refuse(f"a submodel that contains itself, {error.args[1][0]!r}")
        if max(count.values()) > MAX_SUBMODELS:
            self.refuse(f"over {MAX_SUBMODELS} submodels")
        options = self.libsbml.ConversionProperties()
        options.addOption("flatten comp", True)
        if document.convert(options) != self.libsbml.LIBSBML_OPERATION_SUCCESS:
            self._check_errors()
            self.refuse("submodels that libsbml cannot flatten")


def _check_xml(text: str, source: str) -> None:
    """libsbml recurses as deep as the file goes, and expands entities."""
    depth = 0

    def move(by: int) -> None:
        nonlocal depth
        if (depth := depth + by) > MAX_XML_DEPTH:
            raise InputError(f"{source} is nested more than {MAX_XML_DEPTH} deep, which is the limit.")

    def refuse_doctype(*_: object) -> None:
        raise InputError(f"{source} has a DOCTYPE, which SBML does not use. Remove it.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = lambda *_: move(1), lambda _: move(-1)
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise InputError(f"{source} is not valid SBML: {error}.") from error
