"""Writes seeded programs that use every kind of statement, and log all that they do."""

import random
import sys
import textwrap

PRELUDE = '''\
"""A docstring."""
from __future__ import annotations
import asyncio, contextlib, traceback
total = 0
def value(number):
    log.append(number)
    return number % 3
class Restarts:
    def __iter__(self):
        log.append("iter")
        self.left = 3
        return self
    def __next__(self):
        self.left -= 1
        log.append(("next", self.left))
        if self.left < 0:
            raise StopIteration
        return self.left
    def __del__(self):
        log.append("freed")
def tidy(fails):
    try:
        yield 1
        yield 2
        if fails:
            raise KeyError("items")
    finally:
        log.append("closed")
async def stream():
    for item in range(3):
        await asyncio.sleep(0)
        yield item
@contextlib.contextmanager
def managed(swallows):
    try:
        yield 5
    except ValueError:
        if not swallows:
            raise
    finally:
        log.append("left")
def drive(generator):
    log.append(next(generator, None))
    with contextlib.suppress(StopIteration):
        log.append(generator.send(4))
        log.append(generator.throw(ValueError("thrown")))
    generator.close()
async def collect(generator):
    log.append([item async for item in generator])
x = y = 0
'''


class Writer:
    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def program(self):
        return PRELUDE + "\n".join(self.guarded(3, set()) for _ in range(5)) + "\n"

    def guarded(self, depth, where):
        body = self.block(depth, where)
        return f"try:\n{body}\nexcept Exception:\n    log.append(traceback.format_exc())"

    def block(self, depth, where):
        lines = [self.statement(depth, where) for _ in range(self.random.randint(1, 3))]
        return textwrap.indent("\n".join(lines), "    ")

    def value(self):
        self.count += 1
        return f"value({self.count} + len(log))"

    def statement(self, depth, where):
        pick, value = self.random.choice, self.value()
        simple = [
            *(f"x = {value}", f"y += {value}", f"z: int = {value}", f"w = {value}; del w", "pass"),
            *(f"assert {value} or y, 'no'", f"1 / {value}", f"log.append((x := {value}))"),
            *("import os.path", "from os import sep as s", f"log.append((lambda: {value})())"),
            *(f"if not {value}: raise ValueError(\n    'raised')", "'text'"),
        ]
        if sys.version_info >= (3, 12):
            simple.append("type Alias = int")
        if "loop" in where:
            simple += [f"if {value}: break", f"if {value}: continue"] * 2
        if "function" in where:
            simple += ["log.append(sorted(locals()))", "total += 1"]
            simple.append(f"if {value}: return{'' if 'async' in where else ' x'}")
        if "generator" in where:
            simple += [f"log.append((yield {value}))", "yield"] * 2
            simple += [] if "async" in where else ["yield from tidy(0)"]
        if "async" in where:
            simple += ["await asyncio.sleep(0)"] * 2
        if depth == 0 or self.random.random() < 0.25:
            return pick(simple)
        kinds = [self.for_, self.for_, self.while_, self.if_, self.with_, self.try_, self.match]
        return pick([*kinds, self.function, self.function, self.class_])(depth - 1, where)

    def orelse(self, depth, where):
        return f"\nelse:\n{self.block(depth, where)}" if self.random.random() < 0.4 else ""

    def for_(self, depth, where):
        items = self.random.choice(["range(3)", "Restarts()", "tidy(0)", "tidy(1)", "()", "7"])
        head = f"for x in {items}:"
        if "async" in where and self.random.random() < 0.6:
            head = "async for x in stream():"
        return f"{head}\n{self.block(depth, where | {'loop'})}{self.orelse(depth, where)}"

    def while_(self, depth, where):
        name = f"turns{self.count}"
        head = f"{name} = 0\nwhile ({name} := {name} + 1) < 4 and (\n    {self.value()} < 9):"
        return f"{head}\n{self.block(depth, where | {'loop'})}{self.orelse(depth, where)}"

    def if_(self, depth, where):
        first, second = self.block(depth, where), self.block(depth, where)
        tests = self.value(), self.value()
        return f"if {tests[0]}:\n{first}\nelif {tests[1]}:\n{second}{self.orelse(depth, where)}"

    def with_(self, depth, where):
        head = "async with contextlib.nullcontext(1)" if "async" in where else "with managed(y % 2)"
        return f"{head} as x:\n{self.block(depth, where)}"

    def try_(self, depth, where):
        body, other = self.block(depth, where), self.block(depth, where)
        if sys.version_info >= (3, 11) and self.random.random() < 0.2:
            return f"try:\n{body}\nexcept* ValueError:\n    {self.value()}"
        handler = f"except (ValueError, ZeroDivisionError) as error:\n{other}"
        return f"try:\n{body}\n{handler}{self.orelse(depth, where)}\nfinally:\n    {self.value()}"

    def match(self, depth, where):
        cases = f"case 0:\n{self.block(depth, where)}\ncase x if y:\n{self.block(depth, where)}"
        return f"match {self.value()}:\n{textwrap.indent(cases, '    ')}"

    def function(self, depth, where):
        name = f"function{self.count}"
        kinds = {each for each in ("async", "generator") if self.random.random() < 0.35}
        shared = "nonlocal y" if "function" in where else "global y"
        head = f"    'Its words.'\n    if x:\n        global total\n    {shared}\n"
        head += "    yield 0\n" if "generator" in kinds else ""
        body = self.block(depth + (self.random.random() < 0.3), {"function", *kinds})
        call = f"{name}(1)"
        if "generator" in kinds:
            call = f"collect({call})" if "async" in kinds else f"drive({call})"
        if "async" in kinds:
            call = f"await {call}" if "async" in where else f"run({call})"
        prefix = "async " if "async" in kinds else ""
        inner = "" if "function" in where else ", y=0"
        head = head if "function" in where else head.replace("    global y\n", "")
        calls = f"log.append(({call}, {name}.__doc__))\n" * 2
        return f"{prefix}def {name}(x{inner}):\n{head}{body}\n{calls}".rstrip()

    def class_(self, depth, where):
        body = textwrap.indent(self.block(depth, {"function"}), "    ")
        head = "    def __call__(self, x=0, y=0):\n        global total\n        self.__own = 1"
        method = f"{head}\n{body}"
        return f"class Kind:\n    size = {self.value()}\n{method}\nlog.append(Kind()())"
