"""Writes a captured kernel as a file that gpulap can compile, and that runs alone."""

import ast
import os
import re
import zlib
from typing import Any

import gpulap_grid

CONSTANTS_COMMENT = (
    "# Edit these, or try many with `gpulap bench CAPTURE --against FILE --sweep NAME=V1,V2`."
)

CAPTURED_COMMENT = """\
# How the program launched it; leave this as it is. An argument has its type, perhaps with a number
# that it is a multiple of, and its value or its number of elements."""

MAIN = """\
if __name__ == "__main__":
    import torch

    def made_up(kind, value):
        if not kind.startswith(("*", "tensordesc")):
            return value
        if not kind.startswith("*") or value is None:
            raise SystemExit(f"Only `gpulap bench` can give it an argument of the type {{kind}}.")
        name = kind.lstrip("*k").split(":")[0]
        special = {{"i1": "bool", "u1": "bool", "fp8e4nv": "float8_e4m3fn", "fp8e5": "float8_e5m2"}}
        dtype = getattr(torch, special.get(name) or tl.str_to_ty(name, None).codegen_name())
        make = torch.randn if dtype.is_floating_point else torch.zeros
        return make(value, device="cuda").to(dtype)

    arguments = {{name: made_up(*it) for name, it in CAPTURED["arguments"].items()}}
    arguments = {{**CAPTURED["constants"], **CONSTANTS, **arguments}}
    launch = {function}[grid({{**arguments, "grid": CAPTURED["grid"]}})]
    print(f"{{1000 * triton.testing.do_bench(lambda: launch(**arguments)):.2f}} us on made-up data")
"""


def number(value: object) -> object:
    """gpulap sends the value of a scalar as text."""
    if not isinstance(value, str):
        return value
    return int(value) if value.lstrip("-").isdigit() else float(value)


def literal(value: object) -> str:
    text = repr(value)
    return f'float("{text}")' if text.lstrip("-") in ("inf", "nan") else text


def definition(captured: dict[str, Any]) -> ast.FunctionDef:
    functions = ast.parse(captured["source"]).body
    name = captured["function"]
    return [it for it in functions if isinstance(it, ast.FunctionDef) and it.name == name][-1]


def grid_source(captured: dict[str, Any], groups: list[int]) -> str:
    scalars = [it for it in captured["arguments"] if not it[1].startswith("*")]
    values = {name: number(value) for name, _, value in scalars}
    values.update({name: int(text) for name, text in captured["constants"] if text.isdigit()})
    return gpulap_grid.grid_source(definition(captured), groups, values)


def dictionary(items: list[tuple[str, str]], indent: str = "") -> str:
    lines = [f'{indent}    "{name}": {text},\n' for name, text in items]
    return "{\n" + "".join(lines) + indent + "}"


def checksum(constants: list[tuple[str, str]]) -> int:
    """Covers the constants whose text is the same before and after it is evaluated."""
    plain = [it for it in constants if re.fullmatch(r"-?\d+|True|False|'\w*'", it[1])]
    return zlib.crc32(repr(sorted(plain)).encode())


def emit(captured: dict[str, Any], groups: list[int]) -> str:
    # Triton also makes a constant of an ordinary argument that is 1 or None.
    parameters = definition(captured).args.args
    ordinary = [it.arg for it in parameters if "constexpr" not in ast.unparse(it)]
    constants = [(name, text) for name, text in captured["constants"]]
    arguments = [
        (name, f'("{kind}", {literal(number(value))})')
        for name, kind, value in captured["arguments"]
    ]
    launch = [
        ("function", f'"{captured["function"]}"'),
        ("arguments", dictionary(arguments, "    ")),
        ("constants", dictionary(constants, "    ")),
        ("checksum", str(checksum(constants))),
        ("grid", repr(tuple(groups))),
    ]
    editable = dictionary([it for it in constants if it[0] not in ordinary])
    origin = ascii(os.path.basename(captured["file"]))[1:-1]
    parts = [
        f"# The kernel {captured['function']} from {origin}, as gpulap captured it.\n\n"
        + captured["source"],
        f"{CONSTANTS_COMMENT}\nCONSTANTS = {editable}\n",
        grid_source(captured, groups),
        f"{CAPTURED_COMMENT}\nCAPTURED = {dictionary(launch)}\n",
        MAIN.format(function=captured["function"]),
    ]
    return "\n\n".join(parts)
