"""Compiles a Triton kernel for the arguments of a program's launch, and says how to launch it."""

import ast
import hashlib
import linecache
import os
import re
import sys
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import gpulap_emit

# Each file that has been run, with its contents then.
LOADED: dict[str, tuple[bytes, ModuleType]] = {}

# These are options even in a kernel that has a constant of the same name.
LAUNCH_OPTIONS = ("num_warps", "num_stages")


class Refusal(Exception):
    """A mistake that needs no traceback."""


class Formula:
    """An integer that is known only at each launch. It keeps how it is computed, as gpulap reads it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError("it takes a decision by an argument")

    def __eq__(self, other: object) -> bool:
        return bool(self)

    @staticmethod
    def operator(form: str, is_reflected: bool = False) -> Any:
        def apply(own: "Formula", other: object) -> "Formula":
            if not isinstance(other, (int, Formula)):
                raise TypeError(f"it computes with {other!r}")
            return Formula(form.format(*((other, own) if is_reflected else (own, other))))

        return apply


for method, symbol in [("add", "+"), ("sub", "-"), ("mul", "*"), ("floordiv", "//")]:
    setattr(Formula, f"__{method}__", Formula.operator(f"({{}}{symbol}{{}})"))
    setattr(Formula, f"__r{method}__", Formula.operator(f"({{}}{symbol}{{}})", is_reflected=True))


@dataclass
class Argument:
    """What one of the edit's parameters gets."""

    # As `args=` takes it. A tensor descriptor has several parts.
    parts: list[str]
    kind: str
    multiple: int | None
    value: object

    @staticmethod
    def of(parts: list[str], kind: str, value: object) -> "Argument":
        plain, _, multiple = kind.partition(":")
        return Argument(parts, plain, int(multiple) if multiple else None, value)

    def is_integer(self) -> bool:
        return self.kind[0] in "iu"

    def size(self) -> int:
        return 8 if self.kind.startswith("*") else max(1, int(re.sub(r"\D", "", self.kind)) // 8)


def load(path: str) -> ModuleType:
    with open(path, "rb") as file:
        contents = file.read()
    if path not in LOADED or LOADED[path][0] != contents:
        module = ModuleType(f"edit_{len(LOADED)}")
        module.__file__ = path
        sys.modules[module.__name__] = module
        sys.path.append(os.path.dirname(path))
        linecache.checkcache(path)
        # It is listed first, so that an error finds its file.
        LOADED[path] = (b"", module)
        exec(compile(contents, path, "exec", dont_inherit=True), vars(module))  # noqa: S102
        LOADED[path] = (contents, module)
    return LOADED[path][1]


def load_captured(captured: dict[str, Any], groups: list[int], folder: str) -> ModuleType:
    """Triton reads a kernel's text from its file, so the captured one is written to a file."""
    text = gpulap_emit.emit(captured, groups).encode()
    path = os.path.join(folder, f"{hashlib.sha256(text).hexdigest()[:16]}.py")
    with open(path, "wb") as file:
        file.write(text)
    return load(path)


def find_kernel(module: ModuleType, entry: str | None, captured_name: str | None) -> Any:
    from triton import JITFunction

    def unwrapped(value: Any) -> Any:
        is_wrapper = type(value).__module__.startswith(("triton.", "torch._inductor."))
        if is_wrapper and not isinstance(value, JITFunction) and hasattr(value, "fn"):
            return unwrapped(value.fn)
        return value

    kernels = {name: unwrapped(value) for name, value in vars(module).items()}
    kernels = {name: it for name, it in kernels.items() if isinstance(it, JITFunction)}
    if (entry or captured_name) in kernels:
        return kernels[str(entry or captured_name)]
    own = {name: it for name, it in kernels.items() if it.fn.__module__ == module.__name__}
    bodies = [ast.walk(ast.parse(it.src)) for it in own.values()]
    used = {node.id for body in bodies for node in body if isinstance(node, ast.Name)}
    uncalled = [name for name in own if name not in used]
    if len(uncalled) == 1 and not entry:
        return own[uncalled[0]]
    if not own:
        raise Refusal("it has no function with @triton.jit")
    raise Refusal(f"say which kernel it is with FILE?entry=NAME; it has {', '.join(own)}")


def program_arguments(launch: dict[str, Any], architecture: int) -> tuple[dict[str, Argument], int]:
    """The program's arguments by name, and how many parameters of its cubin they take."""
    arguments, position = {}, 0
    for name, (kind, value) in launch.get("arguments", {}).items():
        count = 1
        if kind.startswith("tensordesc"):
            axes = kind.count(",") + 1
            count = 1 + 2 * axes if architecture >= 90 else 2 + 4 * axes
        parts = [f"arg{position + part}" for part in range(count)]
        arguments[name] = Argument.of(parts, kind, value)
        position += count
    return arguments, position


def evaluate(text: str, module: ModuleType) -> object:
    import triton.language

    try:
        return eval(text, {"true": True, "false": False, "tl": triton.language, **vars(module)})
    except (NameError, SyntaxError):
        return text


def choose_constants(
    module: ModuleType, launch: dict[str, Any], defines: list[list[str]]
) -> dict[str, Any]:
    """A constant that the user has not changed follows the capture, which may be of another shape."""
    emitted = getattr(module, "CAPTURED", {})
    at_first = emitted.get("constants", {})
    # An editor's "replace all" changes these too, and then they no longer show what is unchanged.
    if emitted.get("checksum") != gpulap_emit.checksum([(n, repr(v)) for n, v in at_first.items()]):
        at_first = {}
    constants = dict(launch.get("constants", {}))
    for name, value in getattr(module, "CONSTANTS", {}).items():
        if name not in constants or name not in at_first or at_first[name] != value:
            constants[name] = value
    return {**constants, **{name: evaluate(text, module) for name, text in defines}}


def bind(
    kernel: Any, known: dict[str, Argument], given: list[Any] | None, constants: dict[str, Any]
) -> tuple[dict[str, Argument], dict[str, Any]]:
    """Gives each parameter an argument or a constant."""
    arguments, values = {}, {}
    if given is not None:
        names = [it.name for it in kernel.params if not it.is_constexpr]
        if len(names) != len(given):
            raise Refusal(f"it has the parameters {', '.join(names)}, and args= lists {len(given)}")
        arguments = {name: Argument.of([it[0]], it[1], it[2]) for name, it in zip(names, given)}
    for parameter in kernel.params:
        name = parameter.name
        if name in arguments:
            # Nothing tells the type of a structure's field, unless the kernel does.
            if parameter.annotation_type and not arguments[name].kind.startswith("*"):
                arguments[name] = Argument.of(
                    arguments[name].parts, parameter.annotation_type, arguments[name].value
                )
        elif name in constants:
            values[name] = constants[name]
        elif name in known and not parameter.is_constexpr:
            arguments[name] = known[name]
        elif name in known and not known[name].kind.startswith(("*", "tensordesc")):
            values[name] = known[name].value
        elif parameter.has_default:
            values[name] = parameter.default
        else:
            raise Refusal(
                f"nothing gives its parameter {name} a value; for a constant pass -D {name}=V, and "
                "for other parameters than the program's write FILE?args=input0,input1,n"
            )
    return {it.name: arguments[it.name] for it in kernel.params if it.name in arguments}, values


def axes_of(grid: Any, meta: dict[str, Any]) -> list[str]:
    """Calls a function `grid`, in which `min` and `max` also take formulas."""

    def extreme(choose: Any) -> Any:
        def apply(*values: Any) -> Any:
            if len(values) == 2 and any(isinstance(it, Formula) for it in values):
                return Formula(f"{choose.__name__}({values[0]},{values[1]})")
            return choose(*values)

        return apply

    if isinstance(grid, FunctionType):
        names = {"min": extreme(min), "max": extreme(max), **grid.__globals__}
        grid = FunctionType(grid.__code__, names, None, grid.__defaults__, grid.__closure__)(meta)
    axes = grid if isinstance(grid, (tuple, list)) else [grid]
    return [str(axis if isinstance(axis, Formula) else int(axis)) for axis in [*axes, 1, 1][:3]]


def as_text(axes: list[str]) -> str:
    # In brackets, no two numbers can be read as one with a separator of thousands.
    return ",".join(f"({axis})" for axis in axes)


def compile_kernel(request: dict[str, Any], folder: str) -> dict[str, Any]:
    import triton
    from triton.backends.compiler import GPUTarget

    captured, groups, for_any_launch = (
        request["captured"],
        request["groups"],
        request["for_any_launch"],
    )
    original = load_captured(captured, groups, folder) if captured else None
    module = load(request["file"]) if request["file"] else original
    assert module
    launch: dict[str, Any] = getattr(original or module, "CAPTURED", {})
    if request["given"] is None and (not launch or groups and not captured):
        raise Refusal(
            "the program's kernel is not known to be Triton's, so say what each parameter gets, as in "
            "FILE?args=input0,input1,n; or edit a file that --emit-source wrote"
        )
    if not captured and groups:
        launch = {}
    kernel = find_kernel(module, request["entry"], launch.get("function"))
    known, parameter_count = program_arguments(launch, request["architecture"])
    constants = choose_constants(module, launch, request["defines"])
    arguments, values = bind(kernel, known, request["given"], constants)

    target = GPUTarget("cuda", request["architecture"], 32)
    option_names = vars(triton.compiler.make_backend(target).parse_options({}))
    is_option = [name for name in option_names if name not in values or name in LAUNCH_OPTIONS]
    options = {name: constants[name] for name in is_option if name in constants}
    for name, _ in request["defines"]:
        if name not in {*values, *options, *getattr(module, "CONSTANTS", {})}:
            names = ", ".join(
                [*(it.name for it in kernel.params if it.is_constexpr), *LAUNCH_OPTIONS]
            )
            raise Refusal(f"it has no constant {name}; it has {names}")
    position = kernel.arg_names.index
    signature = {
        it: arguments[it].kind if it in arguments else "constexpr" for it in kernel.arg_names
    }
    multiples = {name: it.multiple for name, it in arguments.items() if it.multiple}
    attributes = {(position(name),): [["tt.divisibility", it]] for name, it in multiples.items()}
    source = triton.compiler.ASTSource(kernel, signature, values, attributes)
    compiled = triton.compile(source, target=target, options=options)
    with open(request["output"], "wb") as file:
        file.write(compiled.asm["cubin"])

    metadata = compiled.metadata
    parts = [part for argument in arguments.values() for part in argument.parts]
    header = compiled.asm["ptx"].partition(".entry ")[2].partition(")")[0]
    hidden = ["0"] * (header.count(".param") - len(parts))
    if getattr(metadata, "global_scratch_size", 0):
        if for_any_launch or not captured:
            raise Refusal(
                "it makes tensor descriptors on the device, and gpulap has no scratch memory for that"
            )
        hidden[0] = f"arg{parameter_count}"

    scalars = {name: it for name, it in {**known, **arguments}.items() if it.is_integer()}
    meta = {**dict(request["variables"] or []), **{name: it.value for name, it in scalars.items()}}
    meta["grid"] = tuple(groups or launch["grid"])
    grid = getattr(module, "grid", None) or getattr(original, "grid", None) or meta["grid"]
    requirements: list[dict[str, Any]] = []
    if for_any_launch:
        formulas = {name: Formula(name) for name, _ in request["variables"] or []}
        formulas.update({name: Formula(f"({it.parts[0]})") for name, it in scalars.items()})
        any_meta = {**formulas, "grid": tuple(Formula(axis) for axis in ("gx", "gy", "gz"))}
        grid = any_meta["grid"] if grid is meta["grid"] else grid
        try:
            axes = axes_of(grid, {**any_meta, **constants, **values})
        except TypeError as error:
            raise Refusal(
                f"its grid cannot follow each launch, as {error}; write FILE?groups=…"
            ) from None
        requirements = assumptions(arguments, known, values)
        # A grid that was worked out from one launch must give the program's own at the others.
        before = {**constants, **values, **launch.get("constants", {})}
        if launch and axes_of(grid, {**before, **meta}) == axes_of(meta["grid"], {}):
            requirements.append({"grid": as_text(axes_of(grid, {**before, **any_meta}))})
    else:
        axes = axes_of(grid, {**meta, **constants, **values})

    cluster = getattr(metadata, "cluster_dims", None) or (metadata.num_ctas, 1, 1)
    return {
        "symbol": metadata.name,
        "arguments": parts + hidden,
        "groups": as_text([f"{axis}*{size}" for axis, size in zip(axes, cluster)]),
        "block": [32 * metadata.num_warps, 1, 1],
        "shared_bytes": metadata.shared,
        "cluster": list(cluster),
        "cooperative": bool(getattr(metadata, "launch_cooperative_grid", False)),
        "variables": [
            [name, it]
            for name, it in {**constants, **values}.items()
            if type(it) is int and it >= 0
        ],
        "parameters": [],
        "requirements": requirements,
    }


def assumptions(
    arguments: dict[str, Argument], known: dict[str, Argument], values: dict[str, Any]
) -> list[dict[str, Any]]:
    """What the compiled code takes for granted of the program's arguments."""
    found: list[dict[str, Any]] = []
    if known and not any(it.kind.startswith("tensordesc") for it in known.values()):
        found.append({"sizes": [it.size() for it in known.values()]})
    for it in arguments.values():
        if it.multiple:
            found.append({"multiple": [it.parts[0], it.size(), it.multiple]})
    for name in sorted(known.keys() & values.keys()):
        if not known[name].is_integer():
            raise Refusal(f"it makes a constant of {name}, which the program may pass otherwise")
        found.append({"equal": [known[name].parts[0], known[name].size(), int(values[name])]})
    return found
