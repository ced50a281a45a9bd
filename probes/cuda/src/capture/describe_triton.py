"""Describes the kernel that Triton, or torch.compile, is loading on this thread.

This runs inside the user's program, so it only reads, and imports only the standard library.
"""

import ast
import gc
import json
import math
import sys
import tokenize
from types import FrameType, ModuleType
from typing import Any

# The options that change a kernel's code, with Triton's defaults. The first two are always kept.
OPTIONS: dict[str, Any] = {
    "num_warps": ...,
    "num_stages": ...,
    "num_ctas": 1,
    "maxnreg": None,
    "enable_fp_fusion": True,
    "enable_reflect_ftz": True,
    "launch_cooperative_grid": False,
    "debug": False,
    "sanitize_overflow": True,
}


def is_a(value: Any, name: str) -> bool:
    return any(it.__name__ == name and "triton" in it.__module__ for it in type(value).__mro__)


def names_in(tree: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]


class Module:
    """Collects the text of a kernel and of all that it uses."""

    def __init__(self) -> None:
        self.imports = ["import triton", "import triton.language as tl"]
        self.values: list[str] = []
        self.functions: list[str] = []
        self.defined = {"triton", "tl"}

    def text(self) -> str:
        head = "\n\n".join("\n".join(lines) for lines in (self.imports, self.values) if lines)
        return "\n\n\n".join([head, *self.functions]) + "\n"

    def literal(self, value: Any) -> str:
        if is_a(value, "constexpr"):
            return self.literal(value.value)
        if is_a(value, "dtype"):
            return f"tl.{value.codegen_name()}"
        if is_a(value, "JITFunction"):
            self.define(value.__name__, value)
            return str(value.__name__)
        if isinstance(value, tuple):
            return "(" + "".join(f"{self.literal(it)}, " for it in value) + ")"
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, bool) or value is None:
            return repr(value)
        # An enumeration prints a name that the module would lack.
        return next(
            (repr(kind(value)) for kind in (int, float) if isinstance(value, kind)), repr(value)
        )

    def define(self, name: str, value: Any) -> None:
        if name in self.defined:
            return
        self.defined.add(name)
        home = getattr(value, "__module__", None) or ""
        is_triton_own = home.startswith(("triton.language", "torch."))
        if isinstance(value, ModuleType):
            self.imports.append(f"import {value.__name__} as {name}")
        elif is_a(value, "JITFunction") and not is_triton_own:
            self.add_function(value, name)
        elif is_a(value, "constexpr"):
            self.values.append(f"{name} = tl.constexpr({self.literal(value)})")
        elif callable(value) and not is_a(value, "dtype"):
            self.imports.append(f"from {home} import {value.__name__} as {name}")
        else:
            self.values.append(f"{name} = {self.literal(value)}")

    def add_function(self, function: Any, name: str) -> None:
        plain = function.fn
        cells = (cell.cell_contents for cell in plain.__closure__ or ())
        scope = {**plain.__globals__, **dict(zip(plain.__code__.co_freevars, cells))}
        for used in names_in(ast.parse(function.src)):
            if used in scope and used not in plain.__code__.co_varnames:
                self.define(used, scope[used])
        self.add_source(function, name)

    def add_source(self, function: Any, name: str) -> None:
        source = function.src.replace(f"def {function.__name__}(", f"def {name}(", 1)
        self.functions.append("@triton.jit\n" + source.rstrip())

    def add_from_file(self, function: Any, path: str) -> None:
        """torch.compile drops a kernel's globals, so their definitions are read from its file."""
        with tokenize.open(path) as file:
            text = file.read()
        used = set(names_in(ast.parse(function.src)))
        for node in reversed(ast.parse(text).body):
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                names = used - self.defined
                node.names = [
                    it for it in node.names if (it.asname or it.name.split(".")[0]) in names
                ]
                self.imports.extend([ast.unparse(node)] if node.names else [])
            elif isinstance(node, ast.FunctionDef) and node.name in used - {function.__name__}:
                used.update(names_in(node))
                self.functions.insert(0, f"@triton.jit\n{ast.get_source_segment(text, node)}")
            elif isinstance(node, (ast.Assign, ast.AnnAssign)):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                if used.intersection(*map(names_in, targets)):
                    self.values.insert(0, ast.unparse(node))
        self.add_source(function, function.__name__)


def description(
    function: Any, path: str, signature: Any, constants: Any, attributes: Any, options: Any
) -> dict[str, Any]:
    module = Module()
    name = function.__name__
    module.defined.add(name)
    arguments, values = [], []
    for position, argument in enumerate(function.arg_names):
        kind = signature.get(argument)
        keys = [key for key in (argument, (position,)) if key in constants]
        if keys:
            values.append((argument, module.literal(constants[keys[0]])))
        elif isinstance(kind, str):
            multiple = dict(attributes.get((position,), [])).get("tt.divisibility")
            arguments.append((argument, f"{kind}:{multiple}" if multiple else kind))
        else:
            raise TypeError(f"its argument {argument} is a tuple")
    for option, default in OPTIONS.items():
        value = options.get(option, default)
        if value != default and option not in function.arg_names:
            values.append((option, module.literal(value)))
    if function.fn is None:
        module.add_from_file(function, path)
    else:
        module.add_function(function, name)
    return {
        "version": sys.modules["triton"].__version__,
        "file": path,
        "function": name,
        "signature": arguments,
        "constants": values,
        "source": module.text(),
    }


def find(frame: FrameType | None) -> dict[str, Any] | None:
    """Looks through the callers for the objects that are loading the kernel."""
    result = None
    while frame:
        is_loader = frame.f_code.co_name in ("_init_handles", "make_launcher", "_make_launchers")
        # Before Python 3.13, reading a frame's variables keeps their values alive.
        owner: Any = frame.f_locals.get("self") if is_loader else None
        source: Any = getattr(owner, "src", None)
        if hasattr(source, "signature") and source.fn.fn is not None:
            path = source.fn.fn.__code__.co_filename
            options = owner.metadata._asdict()
            return description(
                source.fn, path, source.signature, source.constants, source.attrs, options
            )
        if hasattr(owner, "compile_meta"):
            result = owner.compile_meta
        elif result and hasattr(owner, "triton_meta"):
            options = {**result, "sanitize_overflow": False}
            options["enable_reflect_ftz"] = not result.get("disable_ftz", False)
            compiled = (result["signature"], result["constants"], result["configs"][0])
            return description(owner.fn, owner.filename, *compiled, options)
        frame = frame.f_back
    return None


def describe() -> str:
    """Returns JSON, or nothing if the caller is not loading a Triton kernel."""
    # A collection could run the program's destructors inside a call to CUDA.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        found = find(sys._getframe())
        return json.dumps({"Ok": found}) if found else ""
    except Exception as error:  # noqa: BLE001 (nothing may reach the program)
        return json.dumps({"Err": f"{type(error).__name__}: {error}"})
    finally:
        if was_collecting:
            gc.enable()
