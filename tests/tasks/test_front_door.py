"""A task file needs only `simstrata` and `simstrata.gates`."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import simstrata
from simstrata.tasks import find_task

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", ["tasks/over_the_carton.py", "mobile/square.py", "plugin/mug_tasks.py"])
def test_an_example_task_imports_from_two_modules(name):
    tree = ast.parse((EXAMPLES / name).read_text())
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert {module for module in modules if module.startswith("simstrata.")} <= {"simstrata.gates"}
    assert issubclass(find_task(str(EXAMPLES / name)), simstrata.Task)


def test_type_checkers_see_the_names_that_can_be_imported():
    tree = ast.parse(Path(simstrata.__file__).read_text())
    (typed,) = (node for node in tree.body if isinstance(node, ast.If))
    homes = {alias.name: node.module for node in typed.body for alias in node.names}
    assert homes.keys() == {*simstrata.__all__} - vars(simstrata).keys()
    for name, module in homes.items():
        assert getattr(simstrata, name) is getattr(sys.modules[module], name)


def test_importing_the_package_loads_no_task_and_no_physics():
    code = "import sys, simstrata; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"mujoco", "simstrata.rollout", "simstrata.tasks"} & {*loaded}
