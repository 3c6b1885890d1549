"""Works out which Python files must go along with a script or a model's code, and no others."""

import ast
import contextlib
import pickletools
import sys
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from latencygui.engine.hosts.remote.listing import at_most, files_under

PICKLE_BYTES_READ = 1 << 22


def script_files(file: Path, working_folder: Path | None = None) -> list[Path]:
    """Lists a Python file with its package, and the modules and packages that they import."""
    root = next(each for each in file.parents if not (each / "__init__.py").is_file())
    folders = {root, file.parent}
    if b"sys.path" in file.read_bytes():  # Those are the folders that a script usually adds.
        folders |= {file.parent.parent, working_folder or root}
    package = [] if root == file.parent else _module_files(root, file.relative_to(root).parts[0])
    return _with_imports([file, *package], folders)


def module_files(name: str, working_folder: Path) -> list[Path]:
    """Lists what `python -m NAME` would import from the working folder."""
    return _with_imports(_module_files(working_folder, name.partition(".")[0]), {working_folder})


def pickled_code(checkpoint: Path) -> list[Path]:
    """Lists the user's modules whose classes a checkpoint names, as the loader finds them."""
    names = _pickled_packages(checkpoint) - {"torch", "numpy", "__main__", *sys.stdlib_module_names}
    return [
        file
        for folder in checkpoint.parents[:4]
        for name in filter(str.isidentifier, names)
        if (folder / f"{name}.py").is_file() or any((folder / name).glob("*.py"))
        for file in module_files(name, folder)
    ]


def _with_imports(files: Iterable[Path], folders: set[Path]) -> list[Path]:
    found: set[Path] = set()
    followed: set[tuple[Path, str]] = set()
    waiting = list(files)
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            at_most(found, file.parent)
            for folder, name in set(_imports(file, folders)) - followed:
                followed.add((folder, name))
                waiting += _module_files(folder, name)
    return sorted(found)


def _module_files(folder: Path, name: str) -> list[Path]:
    module, package = folder / f"{name}.py", folder / name
    files = [module] if module.is_file() else []
    # A project's checkout has its package's name, and the package is installed from within it.
    is_checkout = any((package / each).is_file() for each in ("setup.py", "pyproject.toml"))
    if not is_checkout or (package / "__init__.py").is_file():
        files += at_most((each for each in files_under(package) if each.suffix == ".py"), package)
    return files


def _imports(file: Path, folders: set[Path]) -> Iterator[tuple[Path, str]]:
    """Yields each name that a file imports, with each folder in which it may lie."""
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):  # The worker will say so.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            names, homes = [alias.name for alias in node.names], {*folders, file.parent}
            if isinstance(node, ast.ImportFrom):
                names = [node.module] if node.module else names
                homes = set(file.parents[node.level - 1 : node.level]) if node.level else homes
            yield from ((home, name.partition(".")[0]) for home in homes for name in names)


def _pickled_packages(checkpoint: Path) -> set[str]:
    names = set()
    # Whatever is wrong with the file, the worker will say so.
    with contextlib.suppress(Exception), zipfile.ZipFile(checkpoint) as archive:
        member = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(member) as file:
            for instruction, argument, _ in pickletools.genops(file.read(PICKLE_BYTES_READ)):
                if instruction.name == "GLOBAL":
                    names.add(str(argument).split()[0].partition(".")[0])
    return names
