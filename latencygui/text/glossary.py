"""Says what each figure means. Tooltips and the help page take their words from here."""

FIGURES = {
    "Your stopwatch": "What time.perf_counter() around model(x) reads, with the toggles as they "
    "are: the median after warm-up. Two figures with an arrow are the readings before and after "
    "the device's queue filled.",
    "True cost": "The median time until a call's work is done, after warm-up.",
    "GPU busy": "How long the GPU computes in one call when it never has to wait for Python. It "
    "comes from a short separate pass.",
    "95% interval": "Where the true cost of this run probably lies. Provisional means that the "
    "run is short or not yet steady. Another process or another minute can differ by more.",
    "By": "The clock behind the true cost. stopwatch: when synchronized, or on a CPU. "
    "events: the device's own stamps. drain: time over calls, until the queue was empty.",
    "First call": "What the stopwatch read for the run's first call. It is set apart, since it "
    "pays for loading kernels, allocating and tuning.",
    "Calls": "Every call of the run, the first and the warm-up included.",
}
FIGURES_OF_PLOTS = {
    "Warm-up": "The shaded calls at the start of a run, before its time settles. They are kept "
    "and drawn, but not counted.",
    "Queue depth": "Calls that were launched and have not yet finished. It needs CUDA events.",
    "Where time went": "call is model(x), wait is synchronize, and after is reading the output "
    "or empty_cache(). The figures are medians of the run's last 200 calls after warm-up.",
}
FACTS_OF_RUNS = {
    "Run": "The calls under one set of settings. Any change ends a run and starts the next.",
    "Name and note": "Your own words. They are saved and exported with the run.",
    "Loop": "What was switched on, and on a CPU the number of threads.",
    "Input": "The shape and dtype of each argument. The column shows when the runs differ in it.",
    "Device": "Where the model ran. emulated is the CPU behind a queue, and no GPU.",
    "State": "measuring, finished, stopped or failed; interrupted if it was cut off.",
}
MEANINGS = {**FIGURES, **FIGURES_OF_PLOTS, **FACTS_OF_RUNS}
