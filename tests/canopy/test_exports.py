"""What is public stays for ever. `public_names.txt` lists it: add lines there, and remove none."""

import ast
import inspect
import json
from pathlib import Path

import canopy
import machine
import programs

MODULES = canopy, canopy.collectives, canopy.models, canopy.solvers, canopy.study, machine
# Users get these from the runtime, so their constructors are private.
HANDED_OUT = canopy.Field, canopy.Grid, canopy.Machine, canopy.Report, canopy.Site


def described(name, value):
    """The name, with its parameters' names and kinds if users call it."""
    is_made_by_users = (
        inspect.isclass(value) and value not in HANDED_OUT and not issubclass(value, Exception)
    )
    if not (inspect.isfunction(value) or inspect.ismethod(value) or is_made_by_users):
        return name
    parameters = [
        x.replace(annotation=x.empty, default=x.empty if x.default is x.empty else ...)
        for x in inspect.signature(value).parameters.values()
        if x.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def json_keys(path, value):
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        yield from json_keys(f"{path}.{key}", item)


async def TASK(site, u):
    site.write(u, 1)


def public_names():
    for module in MODULES:
        for name in module.__all__:
            yield described(f"{module.__name__}.{name}", getattr(module, name))
    job = canopy.Job(engine="actors")
    field = job.grid(2).field()
    with job.phase("PHASE"):
        job.sweep(TASK, field)
    owners = job, field.grid, field, canopy.Site, job.report(), job.machine
    for owner in (*owners, canopy.solvers.Operator):
        title = getattr(owner, "__name__", type(owner).__name__)
        for name in dir(owner):
            if not name.startswith("_"):
                yield described(f"{title}.{name}", getattr(owner, name))
    yield from json_keys("json report", json.loads(json.dumps(job.report().to_dict())))


def test_the_public_names_parameters_and_json_keys_are_these():
    pinned = Path(__file__).with_name("public_names.txt").read_text().splitlines()
    assert set(public_names()) == set(pinned)


def private_uses(tree):
    allowed = {x.__name__: set(x.__all__) for x in MODULES if x is not machine}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
            yield from (
                x for x in modules if x.startswith(("canopy.", "machine")) and x not in allowed
            )
        elif isinstance(node, ast.ImportFrom) and node.module.startswith(("canopy", "machine")):
            yield from (x.name for x in node.names if x.name not in allowed.get(node.module, ()))
        elif isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            is_private = node.attr.startswith("_") and not node.attr.startswith("__")
            if (is_private and owner != "self") or node.attr not in allowed.get(owner, [node.attr]):
                yield ast.unparse(node)


def test_programs_use_only_public_names():
    slips = "import canopy.job\nfrom machine import simulate\ncanopy.ledger, field._storage"
    assert len(list(private_uses(ast.parse(slips)))) == 4
    for path in Path(programs.__file__).parent.rglob("*.py"):
        assert list(private_uses(ast.parse(path.read_text()))) == [], path
