"""Writes code that gets a caught call from its script again, and needs nothing of ours.

It knows which call is wanted, and so has none of the search in worker/line.
"""

from pathlib import Path

from latencygui.worker.runtimes.torch.caught_call import CaughtCall, Origin
from latencygui.worker.runtimes.torch.load_steps import Steps

_START = """\
# This runs your script as far as line {line}. Give it the arguments that the script takes.
import contextlib, multiprocessing, os, queue, runpy, signal, sys, threading, traceback
from unittest import mock

def call_in_script():
    calls, main = queue.SimpleQueue(), threading.current_thread()

    def stop_if_wanted(model, args, kwargs):
        stack = ((f.f_code.co_filename, line) for f, line in traceback.walk_stack(sys._getframe()))
        if {is_wanted} and {place!r} in stack:
            calls.put((model, args, kwargs))
            threading.Event().wait()  # For good, so that none of its `finally` or exit code runs.

{patch}
    def run():
        try:
            {run}
            for other in set(threading.enumerate()) - {{main, thread}}:
                other.join()
        finally:
            calls.put(None)

    os.chdir({folder!r})
    sys.path.insert(0, {path})
    thread = threading.Thread(target=run, daemon=True)
    with (
        patch,
        mock.patch("threading.main_thread", lambda: thread),
        mock.patch.multiple(signal, signal=mock.DEFAULT, set_wakeup_fd=mock.DEFAULT),
        mock.patch("atexit.register", lambda function, *args, **kwargs: function),
    ):
        thread.start()
        call = calls.get() or sys.exit("The script ended without that call.")
    for worker in multiprocessing.active_children():
        worker.kill()
    return call

benchmark, threads = torch.backends.cudnn.benchmark, torch.get_num_threads()
model, args, kwargs = call_in_script()
torch.backends.cudnn.benchmark = benchmark
if threads != torch.get_num_threads():
    torch.set_num_threads(threads)
"""
_IS_MODULE = "type(model).__name__ == {0!r} and sum(p.numel() for p in model.parameters()) == {1}"
_ON_CALL = """\
    def call(model, *args, usual_call=torch.nn.Module._call_impl, **kwargs):
        stop_if_wanted(model, args, kwargs)
        return usual_call(model, *args, **kwargs)

    patch = mock.patch.object(torch.nn.Module, "_call_impl", call)
"""
_ON_LOOKUP = """\
    def look_up(model, name):
        value = object.__getattribute__(model, name)
        if name != {name!r} or value is None or not ({is_wanted}):
            return value
        return lambda *a, **k: stop_if_wanted(model, a, k) or value(*a, **k)

    patch = mock.patch.object(torch.nn.Module, "__getattribute__", look_up)
"""
_ON_COMPILED = """\
    def compile_and_watch(model=None, usual=torch.compile, **options):
        if model is None:
            return lambda model: compile_and_watch(model, **options)
        compiled = usual(model, **options)
        if isinstance(compiled, torch.nn.Module):
            return compiled
        return lambda *a, **k: stop_if_wanted(compiled, a, k) or compiled(*a, **k)

    patch = mock.patch("torch.compile", compile_and_watch)
"""


def steps_to_call(call: CaughtCall, origin: Origin) -> Steps:
    """Returns code that defines `model` and `inputs`. The script's arguments are not in it."""
    script, signature = origin.script, call.signature
    is_wanted, patch = _IS_MODULE.format(signature.class_name, signature.parameters), _ON_CALL
    if signature.route == "compiled":
        is_wanted, patch = f"model.__name__ == {call.kind!r}", _ON_COMPILED
    elif signature.route == "forward" or call.module._compiled_call_impl:
        name = "forward" if signature.route == "forward" else "_compiled_call_impl"
        is_of_class = is_wanted.partition(" and ")[0]
        patch = _ON_LOOKUP.format(name=name, is_wanted=is_of_class)
    if script.is_module:
        run = f"runpy.run_module({script.script!r}, run_name='__main__', alter_sys=True)"
        path = "os.getcwd()"
    else:
        file = origin.first_folder / script.script
        run = f"runpy.run_path({str(file)!r}, run_name='__main__')"
        path = repr(str(file.resolve().parent))
    start = _START.format(
        line=origin.line,
        is_wanted=is_wanted,
        place=signature.place,
        patch=patch,
        run=run,
        path=path,
        folder=str(origin.first_folder / (script.folder or "")),
    )
    lines = [f"model = model.{call.method}"] if call.method else []
    lines.append("inputs = dict(enumerate(args)) | kwargs")
    if contexts := call.modes.code:
        lines.append("modes = contextlib.ExitStack()  # those in which the script makes the call")
        lines += [f"modes.enter_context({each})" for each in contexts]
    return Steps(
        imports=start,
        construct="\n".join(lines),
        source_file=Path(script.script).name,
        is_prebuilt=True,
        runs_script=True,
    )
