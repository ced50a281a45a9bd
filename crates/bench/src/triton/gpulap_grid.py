"""Works out how a kernel's grid follows from its arguments and constants.

A program's own function for that is gone by the time of a replay. But a kernel shows its tiles: it
multiplies a program id by a constant, and compares the result with a size or divides the size by it.
"""

import ast
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

# The size that a constant divides, and the constant.
Tile = tuple[str, str]

MAX_TILES = 3

TEMPLATE = """def grid(meta):
    # `meta` has the arguments and constants by name, and the program's own "grid".
    return (
        {},
        {},
        {},
    )
"""


def called(node: ast.AST) -> str:
    if not isinstance(node, ast.Call):
        return ""
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def mentioned(node: ast.AST) -> set[str]:
    """The names in an expression. A call of `program_id` stands as its axis, such as "0"."""
    names = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            names.add(part.id)
        elif isinstance(part, ast.Call) and called(part) == "program_id":
            axes = [*part.args, *(keyword.value for keyword in part.keywords)]
            names.update(ast.unparse(axis) for axis in axes[:1])
    return names


class Kernel:
    def __init__(self, function: ast.FunctionDef) -> None:
        self.nodes = list(ast.walk(function))
        self.sources: dict[str, set[str]] = defaultdict(set)
        for node in self.nodes:
            if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                for name in set().union(*map(mentioned, targets)):
                    self.sources[name] |= mentioned(node.value)

    def origins(self, node: ast.AST) -> set[str]:
        """All that an expression is computed from."""
        found, pending = set(), list(mentioned(node))
        while pending:
            name = pending.pop()
            if name not in found:
                found.add(name)
                pending.extend(self.sources.get(name, ()))
        return found

    def tile_constants(self, axis: int) -> set[str]:
        """The names that an id on this axis is multiplied by, and that an `arange` counts up to."""
        factors, lengths = set(), set()
        for node in self.nodes:
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
                for one, other in itertools.permutations([node.left, node.right]):
                    if str(axis) in self.origins(one):
                        factors |= mentioned(other)
            elif called(node) in ("arange", "make_block_ptr", "zeros", "full"):
                lengths |= mentioned(node)
        return factors & lengths

    def evidence(self, size: str, constant: str) -> int:
        """How sure it is that `constant` divides `size` into tiles. 0 means not at all."""
        best = 0
        for node in self.nodes:
            if isinstance(node, ast.Call) and called(node) == "cdiv":
                if [ast.unparse(it) for it in node.args] == [size, constant]:
                    return 3
            elif isinstance(node, ast.Compare) and ast.unparse(node.comparators[0]) == size:
                best = max(best, 2 * (constant in self.origins(node.left)))
        # torch.compile leaves out a mask that is always true.
        is_named_alike = size.lower().removesuffix("numel") == constant.lower().removesuffix(
            "block"
        )
        return max(best, 1 if is_named_alike else 0)


def tilings(
    kernel: Kernel, axis: int, values: dict[str, int], constants: set[str]
) -> Iterator[list[Tile]]:
    """Each way to pair the axis's tile constants with sizes, the likeliest first."""
    names = sorted(kernel.tile_constants(axis) & constants)
    choices = []
    for name in names:
        scores = {size: kernel.evidence(size, name) for size in values if size not in names}
        sizes = sorted((size for size in scores if scores[size]), key=lambda size: -scores[size])
        choices.append([(size, name) for size in sizes])
    choices = [choice for choice in choices if choice][:MAX_TILES]
    yield from map(list, itertools.product(*choices)) if choices else ()


def axis_source(
    kernel: Kernel, axis: int, count: int, values: dict[str, int], constants: set[str]
) -> str:
    own = f'meta["grid"][{axis}]'
    for tiles in tilings(kernel, axis, values, constants):
        product = math.prod(-(-values[size] // values[name]) for size, name in tiles)
        new = " * ".join(f'triton.cdiv(meta["{size}"], meta["{name}"])' for size, name in tiles)
        if product == count:
            return new
        if count % product == 0:
            # The rest of the axis, such as a batch, stays as the program has it.
            old = " * ".join(f'triton.cdiv(meta["{size}"], {values[name]})' for size, name in tiles)
            return f"{own} // ({old}) * {new}"
    names = list(kernel.tile_constants(axis) & constants)
    if len(names) == 1:
        return f'triton.cdiv({own} * {values[names[0]]}, meta["{names[0]}"])'
    splits = [name for name in constants if "SPLIT" in name.upper() and values[name] == count]
    uses_axis = any(str(axis) in mentioned(node) for node in kernel.nodes if called(node))
    return f'meta["{splits[0]}"]' if len(splits) == 1 and uses_axis and axis > 0 else own


def grid_source(function: ast.FunctionDef, groups: list[int], values: dict[str, object]) -> str:
    """The text of a function `grid`, which gives `groups` for these values of the kernel's."""
    kernel = Kernel(function)
    counts = {name: value for name, value in values.items() if type(value) is int and value > 0}
    declared = [it for it in function.args.args if it.annotation]
    constants = {it.arg for it in declared if "constexpr" in ast.unparse(it)} & set(counts)
    axes = [
        axis_source(kernel, axis, count, counts, constants) for axis, count in enumerate(groups)
    ]
    return TEMPLATE.format(*axes)
