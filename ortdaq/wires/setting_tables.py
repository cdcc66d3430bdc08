"""Tables of settings: their kinds of value, and errors that say what is wrong with each."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_args, get_origin

import pydantic
from pydantic import BeforeValidator, Field

from ortdaq.wires.checks import choice
from ortdaq.wires.clusters import Parameters
from ortdaq.wires.errors import SettingError, suggestion

_PLAINER_RULES = {
    "model_type": "should be a table",
    "tuple_type": "should be a list",
    "string_too_short": "should not be empty",
}


def one_of(name: str, items: Mapping[int, str]) -> BeforeValidator:
    return BeforeValidator(lambda value: None if value is None else choice(name, value, items))


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _names(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, (list, tuple)) and len(set(map(str, names))) < len(names):
        raise ValueError("Input should name each only once")
    if isinstance(names, (list, tuple)) and "" in map(str, names):
        raise ValueError("Input should hold no empty name")
    return names


Whole = Annotated[int, BeforeValidator(_no_flag)]
Number = Annotated[float, BeforeValidator(_no_flag)]
Finite = Annotated[Number, Field(allow_inf_nan=False)]
PathText = Annotated[str | None, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


Settings = TypeVar("Settings", bound=Table)


def checked_settings(table: type[Settings], given: Mapping[str, Any]) -> Settings:
    """Checks settings, and says in one message what is wrong with each."""
    try:
        return table.model_validate(given)
    except pydantic.ValidationError as error:
        raise SettingError("; ".join(dict.fromkeys(_complaint(one, table) for one in error.errors()))) from None


def settings_by_path(table: type[Table], prefix: str = "") -> dict[str, pydantic.fields.FieldInfo]:
    found: dict[str, pydantic.fields.FieldInfo] = {}
    for name, field in table.model_fields.items():
        inner: Any = next(filter(_is_table, [field.annotation, *get_args(field.annotation)]), None)
        path = prefix + name + (".NAME" if inner and get_origin(field.annotation) is dict else "")
        found |= settings_by_path(inner, f"{path}.") if inner else {path: field}
    return found


def _is_table(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Table)


def _complaint(problem: Any, root: type[Table]) -> str:
    path = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        known = [*settings_by_path(root), "source", *root.model_fields]
        known += [f"parameters.{field.name}" for field in dataclasses.fields(Parameters) if "parameters" in known]
        known = [other.replace(".NAME.", f".{[*path.split('.'), ''][1]}.") for other in known]
        table, _, name = path.rpartition(".")
        elsewhere = [other for other in known if other.rpartition(".")[2] == name]
        beside = [other for other in known if other.rpartition(".")[0] == table]
        if elsewhere:
            above = "" if "." in elsewhere[0] else " (in a file, it goes above the first [table])"
            return f'there is no setting "{path}"; did you mean "{elsewhere[0]}"{above}?'
        return f'there is no setting "{path}"; {suggestion(path, dict.fromkeys(beside))}'
    if problem["type"] == "missing":
        return f"{path} is missing"
    rule = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").split(", unable")[0]
    rule = _PLAINER_RULES.get(problem["type"], rule)
    return f"{path} {rule}, and is {problem['input']!r:.60}"
