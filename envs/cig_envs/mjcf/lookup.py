"""From a recorded name to a task, importing only what is installed and calling nothing."""

import importlib
import importlib.util

from cig_envs.mjcf.task import MjcfTask


def find_task(name: str) -> type[MjcfTask]:
    """The `MjcfTask` subclass `module:Name`. The working folder is not added to Python's path."""
    module, _, attribute = name.partition(":")
    parts = module.split(".")
    # Importing a package's __main__ would run its command line.
    if not all(word.isidentifier() for word in (*parts, attribute)) or "__main__" in parts[1:]:
        raise ValueError(f"a task is named module:Name, such as my_package.tasks:OpenDrawer, not {name!r}")
    try:
        found = importlib.import_module(module)
    except SyntaxError as error:
        raise ValueError(f"cannot import the task {name}: {error}") from error
    except ImportError as error:
        remedy = "Install it, or name its folder in PYTHONPATH."
        if module.endswith(".py"):
            remedy = "Leave out the .py, and name the file's folder in PYTHONPATH."
        raise ValueError(f"cannot import the task {name}: {error}.\n{remedy}") from error
    tasks = {key: value for key, value in vars(found).items() if _is_task(value)}
    if attribute not in tasks:
        offered = ", ".join(key for key, task in tasks.items() if task is not MjcfTask)
        raise ValueError(
            f"{name} is not a subclass of MjcfTask; the tasks in {module} are: {offered or 'none'}"
        )
    return tasks[attribute]


def _is_task(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, MjcfTask)
