"""What the twin's pieces are made of: frozen records whose arrays are saved beside their JSON."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo


def _put(array: Any, info: SerializationInfo) -> str:
    assert info.context is not None
    info.context[key := str(len(info.context))] = array
    return key


def _get(given: Any, info: ValidationInfo) -> Any:
    return np.asarray(given if info.context is None else info.context[given])


Array = Annotated[Any, PlainValidator(_get), PlainSerializer(_put)]
"""Dumped as a key into the dictionary of arrays that is given as the context, and validated from one."""


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)
