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
FIGURES_OF_TOKENS = {
    "First token": "The median time from calling generate() to its first token. It includes the "
    "prefill, which reads the whole prompt, and any encoder.",
    "Each token": "The time of every later token, over the requests after warm-up.",
    "Tokens a second": "The later tokens of the whole batch, over the time that they took.",
    "Floor": "The weights that one token reads, over the rate at which this device copies memory. "
    "Only weights that fit in a processor's cache can be read faster.",
    "Cache": "The memory that the keys and values take at the end of a request.",
    "Real-time factor": "A request's time over the length of its sound. Below 1, it keeps up.",
    "Fresh lengths": "A token's time after prompt lengths that the process had not met, as in real "
    "traffic, beside its time when each is repeated. It comes from a short separate pass.",
    "A request": "The true cost of a whole call: the median after warm-up.",
}
FIGURES_OF_PLOTS = {
    "Time of each token": "The median at each position of a request after warm-up, in a band from "
    "p10 to p90. The run's first request is drawn apart, since it meets each length first.",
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
MEANINGS = {**FIGURES, **FIGURES_OF_TOKENS, **FIGURES_OF_PLOTS, **FACTS_OF_RUNS}
