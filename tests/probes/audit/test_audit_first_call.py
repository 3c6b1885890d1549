"""A mean that is mostly the first call."""

import re

from audit_scripts import write_script

SCRIPT = """
    import collections, statistics, timeit, numpy
    from datetime import datetime, timedelta
    from time import perf_counter as clock, sleep
    def cold():
        pauses = iter([0.15])
        return lambda: sleep(next(pauses, 0.002))
    def readings(model, count=5):
        found = []
        for _ in range(count):
            start = clock()
            model()
            found.append(clock() - start)
        return found
    class Meter:
        total = count = 0
        def update(self, value):
            self.total += value
            self.count += 1
            self.mean = self.total / self.count

    times = readings(cold())
    print(sum(times) / len(times) * 1e3)  # found
    times = numpy.array(readings(cold())) * 1000
    print(times.mean())  # found
    times = [round(each * 1e3, 2) for each in readings(cold())]
    print(statistics.mean(times))  # found
    print(f"{40 / sum(readings(cold())):.1f} images a second")  # found
    print(timeit.timeit(cold(), number=5) / 5)  # found
    model, start = cold(), clock()
    for _ in range(5):
        model()
    print((clock() - start) / 5)  # found
    model, total = cold(), timedelta()
    for _ in range(5):
        began = datetime.now()
        model()
        total += datetime.now() - began
    total / 5  # found

    times = readings(cold())
    print(statistics.median(times), min(times), sum(times), sum(times) / 60, times[0] / 5)
    print(statistics.mean(times[1:]), (sum(times) - times[0]) / 4)
    def bench(model):
        times = readings(model)
        return sum(times) / len(times)
    model = cold()
    bench(lambda: sleep(0.003) or model())
    bench(lambda: sleep(0.02))
    model, meter, window = cold(), Meter(), collections.deque(maxlen=4)
    for index in range(8):
        start = clock()
        model() if index < 5 else sleep(0.1)
        spent = clock() - start
        meter.update(spent)
        window.append(spent)
        print(meter.mean, sum(window) / len(window))
"""


def test_only_a_mean_that_includes_a_slow_first_call_is_found(command, tmp_path):
    script, saved, page = (
        write_script(tmp_path, SCRIPT),
        tmp_path / "s.latency",
        tmp_path / "p.html",
    )
    document = command("audit", "--json", "--save", saved, script).document
    lines = script.read_text().splitlines()
    marked = [number for number, line in enumerate(lines, 1) if line.endswith("# found")]
    assert [each["line"] for each in document["findings"]] == marked
    for finding in document["findings"]:
        assert (finding["id"], finding["file"]) == ("first-call-in-mean", str(script))
        figures = re.search(r"first of 5 \w+ took (\S+) ms.* others cost (\S+) ms", finding["text"])
        assert float(figures[1]) >= 150 and 2 <= float(figures[2]) < 25
    said = command("report", saved, "--html", page).stdout
    heading = f"script.py:{marked[0]}: The mean is mostly the first call"
    assert heading in said and heading in page.read_text() and "But see 7 findings" in said
