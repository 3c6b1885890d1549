"""Work that has not run when the clock stops."""

from audit_scripts import kinds, labelled, write_script

SCRIPT = """
    import asyncio, timeit, torch
    from concurrent.futures import ThreadPoolExecutor, as_completed
    from time import perf_counter as clock, sleep
    pool = ThreadPoolExecutor(2)
    def stream():
        for _ in range(2):
            yield sleep(0.02)
    def show(results):
        for _ in results:
            sleep(0.15)
    class Watch:
        def __enter__(self):
            self.start = clock()
        def __exit__(self, *_):
            clock() - self.start  # context

    start = clock()
    results = stream()
    clock() - start  # generator
    show(results)
    with Watch():
        results = stream()
    next(results), next(results)
    start = clock()
    results = map(sleep, [0.02, 0.02])
    clock() - start  # map
    list(results)
    start = clock()
    results = (torch.launch(20) for _ in range(2))
    clock() - start  # queued
    [*results]
    torch.cuda.synchronize()
    start = clock()
    futures = [pool.submit(sleep, 0.045) for _ in range(2)]
    clock() - start  # futures
    for each in as_completed(futures):
        each.result()
    async def main():
        start = clock()
        reply = asyncio.sleep(0.04)
        clock() - start  # coroutine
        await reply
        start = clock()
        task = asyncio.create_task(asyncio.sleep(0.04))
        clock() - start  # task
        await task
        start = clock()
        reply = asyncio.sleep(0.01)
        await reply
        clock() - start  # awaited
    asyncio.run(main())

    start = clock()
    stream()
    clock() - start  # dropped
    timeit.timeit(lambda: stream(), number=3)  # dropped by timeit
    start = clock()
    results = stream()
    clock() - start  # unseen
    results.send(None)

    start = clock()
    results = stream()
    results = list(results)
    clock() - start  # consumed
    start = clock()
    results = stream()
    next(results)
    clock() - start  # first item
    list(results)
    start = clock()
    logged = pool.submit(sleep, 0.02)
    clock() - start  # background
    ahead = pool.submit(sleep, 0)
    for _ in range(3):
        start = clock()
        ahead.result()
        ahead = pool.submit(sleep, 0.02)
        clock() - start  # prefetched
"""
LATE = ("generator", "context", "map", "queued", "futures", "coroutine", "task")


def test_deferred_work_is_charged_to_the_timer_that_made_it(command, tmp_path):
    saved, script = tmp_path / "saved.latency", write_script(tmp_path, SCRIPT, queued=True)
    document = command("audit", "--json", "--save", saved, script).document
    assert document["output"] == ""
    assert kinds(document) == {
        **dict.fromkeys(LATE, "deferred"),
        **dict.fromkeys(("dropped", "dropped by timeit"), "discarded"),
        "unseen": "unrun",
        **dict.fromkeys(("awaited", "consumed", "first item", "background", "prefetched"), "sound"),
    }
    timers = labelled(document)
    for label in LATE:  # The consumer's own 300 ms are no part of it.
        assert timers[label]["verdict"] == "too-low" and 39 < timers[label]["true_ms"] < 200, label
    assert timers["dropped"]["true_ms"] is None and timers["unseen"]["verdict"] == "unknown"
    said = " ".join(command("report", saved).stdout.split())
    assert "The coroutine made between these lines did its work after the stop. Await" in said
    assert "dropped and never ran" in said and "GPU at the stop" not in said
