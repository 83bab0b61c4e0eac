"""The numbers that a learner rests on, found by reading the source that it can reach.

Source shows what a running function no longer does: the name behind a default value, a
dataclass's field or a ``functools.partial``, and the numbers that have no name at all.
"""

import ast
import inspect
import sys
from functools import cache
from importlib.util import resolve_name
from types import ModuleType

TUNED = "mmlbook.forecast.tuned"

# The numbers of these modules cannot change a result: they set formats, limits and block sizes.
_READERS = "inputs.reading", "inputs.labels", "inputs.judgements", "inputs.parameters"
_INERT = "book", "saving", "plotting", "kernels", *_READERS
_KERNELS_WITH_FORMULAS = "kernels.batch", "kernels.outcomes", "kernels.losses", "kernels.curves"

# Every learner shares these, whose unnamed numbers set budgets of memory, rounding and warnings.
# Counted, they would hide a learner's own number of the same value.
_PLUMBING = (
    "mmlbook.core.learner",
    "mmlbook.core.measuring",
    "mmlbook.core.metrics",
    "mmlbook.inputs.outliers",
    "mmlbook.inputs.rows",
    "mmlbook.inputs.scaling",
    "mmlbook.inputs.streaming",
)

# These are arithmetic or guards against rounding, and come and go as code is rearranged.
_ARITHMETIC = {0, 1, 2}
_LARGEST_TOLERANCE = 1e-7
_INERT_KEYWORDS = {"axis", "ndmin", "stacklevel", "atol", "rtol", "decimals"}
_INERT_CALLS = {"warn", "round", "reshape", "transpose", "moveaxis", "lru_cache"}


def matters(module_name):
    """Can a number in this module change a result?"""
    package, _, rest = (module_name or "").partition(".")
    return package == "mmlbook" and (rest in _KERNELS_WITH_FORMULAS or not rest.startswith(_INERT))


@cache
def _top_level(module_name):
    """Return a module's {name: the statement that sets it} and {imported name: its origin}."""
    module = sys.modules[module_name]
    statements, origins = {}, {}
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            statements[statement.name] = statement
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            statements |= {name.id: statement for name in names if isinstance(name.ctx, ast.Store)}
        elif isinstance(statement, ast.ImportFrom):
            dotted = "." * statement.level + (statement.module or "")
            source = resolve_name(dotted, module.__package__)
            origins |= {each.asname or each.name: (source, each.name) for each in statement.names}
    return statements, origins


def _computing(node):
    """Yield ``node`` and the nodes within it, except annotations and the making of messages."""
    if isinstance(node, ast.Raise | ast.Assert | ast.JoinedStr):
        return
    yield node
    annotations = getattr(node, "annotation", None), getattr(node, "returns", None)
    for child in ast.iter_child_nodes(node):
        if child not in annotations:
            yield from _computing(child)


def _references(module_name, statement):
    """Yield the (module, name) of each global that ``statement`` reads."""
    scope = vars(sys.modules[module_name])
    for node in _computing(statement):
        if isinstance(node, ast.Name):
            yield module_name, node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = scope.get(node.value.id)
            if isinstance(owner, ModuleType):
                yield owner.__name__, node.attr


@cache
def _reached(start):
    """Return {(module, name): statement} for all that a class or function of the package uses."""
    found, seen = {}, set()
    waiting = [(start.__module__, start.__qualname__.partition(".")[0])]
    while waiting:
        module_name, name = place = waiting.pop()
        is_followed = matters(module_name) or module_name.startswith("mmlbook.kernels")
        if place in seen or not is_followed:
            continue
        seen.add(place)
        statements, origins = _top_level(module_name)
        if name in statements:
            found[place] = statements[name]
            waiting += _references(module_name, statements[name])
        elif name in origins:
            waiting.append(origins[name])
    return found


def tuned_names(start):
    """Return the names in the record of tuned numbers that a class or function reaches."""
    return {
        name for module_name, name in _reached(start) if module_name == TUNED and name.isupper()
    }


def _is_inert(node):
    """Is this code about a shape, a tolerance, a message or a size in bits or bytes?"""
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", getattr(node.func, "id", "")) in _INERT_CALLS
    if isinstance(node, ast.keyword):
        return node.arg in _INERT_KEYWORDS
    if isinstance(node, ast.BinOp):
        is_power_of_two = isinstance(node.op, ast.Pow) and getattr(node.left, "value", None) == 2
        return is_power_of_two or isinstance(node.op, ast.LShift | ast.RShift)
    if isinstance(node, ast.Subscript):
        return ast.unparse(node.value).endswith(".hexdigest()")  # The length of a cache's key.
    if isinstance(node, ast.Compare):
        return getattr(node.left, "attr", "") == "ndim"
    if isinstance(node, ast.Assign):
        return "BLOCK" in ast.unparse(node.targets[0])
    return False


@cache
def _numbers_in(statement):
    nodes = list(_computing(statement))
    inert = {inner for node in nodes if _is_inert(node) for inner in ast.walk(node)}
    indices = [node.slice for node in nodes if isinstance(node, ast.Subscript)]
    inert.update(each for index in indices for each in getattr(index, "elts", [index]))
    values = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in inert]
    numbers = {value for value in values if isinstance(value, int | float)} - _ARITHMETIC
    return {float(number) for number in numbers if number > _LARGEST_TOLERANCE}


def literals(start, leave_out=()):
    """Return {number: a place where it stands} for the source that a class or function reaches.

    ``leave_out`` names the constants that are accounted for elsewhere.
    """
    return {
        number: f"{module_name}.{name}"
        for (module_name, name), statement in _reached(start).items()
        if matters(module_name) and module_name not in _PLUMBING and name not in leave_out
        for number in _numbers_in(statement)
    }
