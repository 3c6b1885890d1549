"""Writes the code of a faster `generate`. We run the code that we show."""

import textwrap
from collections.abc import Collection

from latencygui.records.speedups import COMPILE_MODES, TORCH_DTYPES, compiles, has_static_cache

_STEP = """\
class Slots(transformers.StaticLayer):
    # Holds one layer's keys and values at a fixed address. All layers share one position.
    def __init__(self, grown, length, position):
        super().__init__(max_cache_len=length)
        self.keys, self.values = (
            t.new_zeros(*t.shape[:2], length, t.shape[3]) for t in (grown.keys, grown.values)
        )
        self.cumulative_length, self.is_initialized = position, True

    def load(self, grown, end):
        start = end - grown.keys.shape[2]  # A sliding window has dropped what came before.
        self.keys.zero_()[:, :, start:end] = grown.keys
        self.values.zero_()[:, :, start:end] = grown.values

    def update(self, keys, values, *args, **kwargs):
        self.keys.index_copy_(2, self.cumulative_length[None], keys)
        self.values.index_copy_(2, self.cumulative_length[None], values)
        return self.keys, self.values


class Step:
    # Decodes one token. All that changes is in tensors, since a graph replays no Python.
    def __init__(self, forward, grown, given, length):
        layers = getattr(grown, "self_attention_cache", grown).layers
        rows, device = len(layers[0].keys), layers[0].keys.device
        self.forward, self.dtype = forward, layers[0].keys.dtype
        self.token = torch.zeros(rows, 1, dtype=torch.long, device=device)
        self.position = torch.zeros((), dtype=torch.long, device=device)
        self.places = torch.arange(length, device=device)
        self.is_text = torch.ones(rows, length, dtype=torch.bool, device=device)
        self.slides = any(getattr(layer, "sliding_window", length) < length for layer in layers)
        self.slots = [Slots(layer, length, self.position) for layer in layers]
        self.cache = transformers.Cache(layers=self.slots)
        self.inputs = {name: tensor.to(device, copy=True) for name, tensor in given.items()}
        self.cross = []
        if "encoded" in given:
            size = given["encoded"].shape[1]
            self.cross = [Slots(layer, size, size) for layer in grown.cross_attention_cache.layers]
            cross = transformers.Cache(layers=self.cross)
            self.cache = transformers.EncoderDecoderCache(self.cache, cross)

    def load(self, grown, given, mask):
        filled = grown.get_seq_length()
        self.position.fill_(filled)
        self.is_text.fill_(True)
        if mask is not None:
            self.is_text[:, :filled] = mask
        for name, tensor in given.items():
            self.inputs[name].copy_(tensor)
        for slots, layer in zip(self.slots, getattr(grown, "self_attention_cache", grown).layers):
            slots.load(layer, filled)
        for slots, layer in zip(self.cross, getattr(grown, "cross_attention_cache", grown).layers):
            slots.load(layer, layer.keys.shape[2])

    def logits(self):
        mask = self.is_text & (self.places <= self.position)
        # The model makes its own from this one if it has a window, or counts positions in it.
        if self.inputs and not self.slides:
            mask = as_bias(mask, self.dtype)
        inputs = {**self.inputs, CACHE: self.cache, "use_cache": True, "return_dict": True}
        if self.cross:
            encoded = BaseModelOutput(last_hidden_state=inputs.pop("encoded"))
            inputs |= {"decoder_input_ids": self.token, "decoder_attention_mask": mask}
            return self.forward(encoder_outputs=encoded, **inputs).logits
        return self.forward(input_ids=self.token, attention_mask=mask, **inputs).logits

    def advance(self):
        logits = self.logits()
        self.position.add_(1)
        if "position_ids" in self.inputs:
            self.inputs["position_ids"].add_(1)
        return logits


def as_bias(mask, dtype):
    # This is made once for all layers. The value leaves room to add to it in float16.
    return (mask == 0)[:, None, None].to(dtype) * -30000.0


def rounded_up(length):
    return max(128, 1 << (length - 1).bit_length())


def step_inputs(model, kwargs):
    if not model.config.is_encoder_decoder:
        positions = kwargs.get("position_ids")
        return {} if positions is None else {"position_ids": positions[..., -1:] + 1}
    encoded, mask = kwargs["encoder_outputs"][0], kwargs.get("attention_mask")
    if model.main_input_name != "input_ids":  # A speech model may ignore a mask, so none is added.
        return {"encoded": encoded} | ({} if mask is None else {"attention_mask": mask})
    more = rounded_up(encoded.shape[1]) - encoded.shape[1]
    mask = encoded.new_ones(encoded.shape[:2]) if mask is None else mask
    bias = as_bias(F.pad(mask, (0, more)), encoded.dtype)
    return {"encoded": F.pad(encoded, (0, 0, 0, more)), "attention_mask": bias}
"""
_GRAPHED = """\
def graphed(step):
    with torch.cuda.device(step.token.device):
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):
                step.logits()  # It fills only the slot that the first replay fills again.
        with torch.cuda.graph(graph, stream=stream):
            logits = step.advance()

    def replay():
        graph.replay()
        return logits

    return replay
"""
REFUSAL = "This static cache does not support"
_REFUSING = f"""\
def refuse(what):
    raise NotImplementedError(f"{REFUSAL} {{what}}. Use model.generate.")
"""
_REFUSING += """\


def check_request(config, kwargs):
    if (mode := config.get_generation_mode().value) not in ("greedy_search", "sample"):
        refuse(mode.replace("_", " "))
    for name in ("output_attentions", "output_hidden_states", "prefill_chunk_size"):
        if getattr(config, name, None):
            refuse(name)
    known = {CACHE, "use_cache", "logits_to_keep", "attention_mask", "position_ids"}
    for name in kwargs.keys() - known - {"encoder_outputs", "inputs_embeds"}:
        if kwargs[name] is not None and kwargs[name] is not False and kwargs[name] != {}:
            refuse(name)


def check_model(model):
    if len({weight.device for weight in model.parameters()}) > 1:
        refuse("weights on several devices")
    if not model._can_compile_fullgraph:
        refuse(f"{type(model).__name__}, whose step transformers does not mark as static")
    if "flash" in (name := model.config._attn_implementation) or "flex" in name:
        refuse(name)


def check_cache(grown):
    layers = getattr(getattr(grown, "self_attention_cache", grown), "layers", [grown])
    for kind in {type(layer).__name__ for layer in layers}:
        if kind not in ("DynamicLayer", "DynamicSlidingWindowLayer"):
            refuse(f"a state of the kind {kind}")
"""
_LOOP = """\
def with_static_cache(model):
    check_model(model)
    forward, steps = {forward}, {{}}

    def prefill(ids, config, kwargs):
        inputs = model.prepare_inputs_for_generation(ids, is_first_iteration=True, **kwargs)
        outputs = {read_prompt}(**inputs, return_dict=True)
        check_cache(grown := outputs.get(CACHE))
        has_encoder = model.config.is_encoder_decoder
        given = step_inputs(model, kwargs)
        length = rounded_up(grown.get_seq_length() + config.max_length - ids.shape[1])
        key = (len(ids), length, *((name, t.shape) for name, t in given.items()))
        step, advance = steps.pop(key, None) or (Step(forward, grown, given, length), None)
        step.load(grown, given, None if has_encoder else kwargs.get("attention_mask"))
        steps[key] = step, advance or {advance}
        if len(steps) > 8:
            del steps[next(iter(steps))]
        outputs[CACHE] = step.cache  # Handing this one on frees the grown one.
        model._update_model_kwargs_for_generation(outputs, kwargs, has_encoder)
        return outputs.logits, *steps[key]

    def decode(streamer, _, ids, logits_processor, stopping_criteria, generation_config, **kwargs):
        config = generation_config
        check_request(config, kwargs)
        logits, step, advance = prefill(ids, config, kwargs)
        pads = any(hasattr(each, "eos_token_id") for each in stopping_criteria)
        finished = torch.zeros(len(ids), dtype=torch.bool, device=ids.device)
        wanted = ("scores", "logits") if config.return_dict_in_generate else ()
        kept = {{name: () for name in wanted if getattr(config, f"output_{{name}}")}}
{before_loop}\
        while True:
            now = {{"logits": logits[:, -1].to(ids.device, torch.float32, copy=True)}}
            now["scores"] = logits_processor(ids, now["logits"])
            kept = {{name: (*earlier, now[name]) for name, earlier in kept.items()}}
            if config.do_sample:
                token = torch.multinomial(now["scores"].softmax(-1), 1)
            else:
                token = now["scores"].argmax(-1, keepdim=True)
            if pads and len(ids) > 1:
                token = torch.where(finished[:, None], config._pad_token_tensor, token)
            ids = torch.cat([ids, token], 1)
            if streamer is not None:
                streamer.put(token[:, 0].cpu())
            finished |= stopping_criteria(ids, kept.get("scores"))
{next_step}\
        if streamer is not None:
            streamer.end()
        if not config.return_dict_in_generate:
            return ids
        kind = GenerateEncoderDecoderOutput if step.cross else GenerateDecoderOnlyOutput
        return kind(sequences=ids, **kept)

    def generate(*args, **kwargs):
        for name in ("assistant_model", "tokenizer", "past_key_values", "cache", "synced_gpus"):
            if kwargs.get(name) not in (None, False):
                refuse(name)
        loop = functools.partial(decode, kwargs.get("streamer"))
        kwargs |= {{"use_cache": True, "cache_implementation": "dynamic", "custom_generate": loop}}
        return model.generate(*args, **kwargs)

    return generate
"""
_NEXT_STEP = """\
if ids.shape[1] >= config.max_length or finished.all():
    break
step.token.copy_(token)
logits = advance()
"""
_BEFORE_REPLAYS = "stream, copied = torch.cuda.current_stream(model.device), torch.cuda.Event()\n"
_NEXT_REPLAY = """\
if ids.shape[1] >= config.max_length:
    break
# The next step is queued before we wait, so that the GPU never waits for Python.
is_over = finished.all().to("cpu", non_blocking=True)
copied.record(stream)
step.token.copy_(token)
logits = advance()
copied.synchronize()
if is_over:
    break
"""
_CONVERTED = """\
def convert(model, dtype):
    # Rotary frequencies stay exact, as they do when transformers loads a model in this dtype.
    exact = {name: buffer for name, buffer in model.named_buffers() if "inv_freq" in name}
    model.to(dtype)
    for path, buffer in exact.items():
        owner, _, name = path.rpartition(".")
        setattr(model.get_submodule(owner), name, buffer)


def converting(generate, dtype):
    def cast(value):
        return value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value

    def run(*args, **kwargs):
        return generate(*map(cast, args), **{name: cast(value) for name, value in kwargs.items()})

    return run
"""
FUSE_LAYERS = """\
def fused(layer):
    # transformers spells these out in eight operations, and torch has each as one.
    kind = type(layer).__name__
    if kind == "NewGELUActivation":
        return torch.nn.GELU("tanh")
    if kind.endswith(("RMSNorm", "T5LayerNorm")) and hasattr(layer, "variance_epsilon"):
        norm = torch.nn.RMSNorm(layer.weight.shape, layer.variance_epsilon)
        norm.weight = layer.weight
        return norm
    return layer


def fuse_layers(model):
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            setattr(parent, name, fused(layer))
"""
_GROUPED_ATTENTION = """\
def grouped_attention(module, query, key, value, mask, scaling=None, **kwargs):
    # A token's heads that share their keys pass as rows of one head, so no keys are copied.
    has_extras = any(kwargs.get(name) is not None for name in ("position_bias", "softcap", "s_aux"))
    if query.shape[2] > 1 or has_extras or (mask is not None and mask.shape[1] > 1):
        return sdpa_attention_forward(module, query, key, value, mask, scaling=scaling, **kwargs)
    rows = query.reshape(*key.shape[:2], -1, query.shape[3])
    output = F.scaled_dot_product_attention(rows, key, value, mask, scale=scaling)
    return output.reshape(len(query), 1, query.shape[1], -1), None


transformers.AttentionInterface.register("grouped_sdpa", grouped_attention)
transformers.AttentionMaskInterface.register("grouped_sdpa", sdpa_mask)
"""
_WITHOUT_CUDNN = """\
def without_cudnn_attention(function):
    # cuDNN plans its attention afresh for each length that it has not met.
    def run(*args, **kwargs):
        before = torch.backends.cuda.cudnn_sdp_enabled()
        torch.backends.cuda.enable_cudnn_sdp(False)
        try:
            return function(*args, **kwargs)
        finally:
            torch.backends.cuda.enable_cudnn_sdp(before)

    return run
"""
_LIMITS = """\
# `generate` takes and returns what `model.generate` does, greedy or sampling, but returns no cache.
# It refuses beams, an assistant, a cache of your own, pictures, attentions and hidden states.
# For stop_strings, pass a StopStringCriteria. Call it from one thread at a time.
# Each batch size, and each total length rounded up to a power of two, is {set_up} at its first
# request. The last eight keep their memory. Do not move or convert the model afterwards.
"""
_ATTENTION = {"sdpa-attention": "sdpa", "eager-attention": "eager"}
_ATTENTION["grouped-attention"] = "grouped_sdpa"
_IMPORTS = {
    "functools.": "import functools\n",
    "torch.": "import torch",
    "F.": "import torch.nn.functional as F",
    "transformers.": "import transformers",
    "GenerateDecoderOnlyOutput": (
        "from transformers.generation import "
        "GenerateDecoderOnlyOutput, GenerateEncoderDecoderOutput"
    ),
    "sdpa_attention_forward": (
        "from transformers.integrations.sdpa_attention import sdpa_attention_forward"
    ),
    "sdpa_mask": "from transformers.masking_utils import sdpa_mask",
    "BaseModelOutput": "from transformers.modeling_outputs import BaseModelOutput",
}
_CACHE_NAME = """\
# Later versions of transformers have another name for the cache.
CACHE = "cache" if "cache" in GenerateDecoderOnlyOutput.__annotations__ else "past_key_values"
"""


def decoder_code(names: Collection[str]) -> str:
    """Writes `speed_up(model)`, whose result stands in for `model.generate`."""
    helpers, changes, wrappers, generate = [], [], [], "model.generate"
    for dtype in (TORCH_DTYPES[name] for name in names if name in TORCH_DTYPES):
        helpers.append(_CONVERTED)
        changes.append(f"convert(model, {dtype})")
        wrappers.append(f"converting(generate, {dtype})")
    if "fused-layers" in names:
        helpers.append(FUSE_LAYERS)
        changes.append("fuse_layers(model)")
    if "grouped-attention" in names:
        helpers.append(_GROUPED_ATTENTION)
    for attention in (_ATTENTION[name] for name in names if name in _ATTENTION):
        changes.append(f'model.set_attn_implementation("{attention}")')
    if "no-cudnn-attention" in names or "cuda-graph" in names:
        helpers.append(_WITHOUT_CUDNN)
    if "no-cudnn-attention" in names:
        wrappers.append("without_cudnn_attention(generate)")
    if "inference-mode" in names:
        wrappers.append("torch.inference_mode()(generate)")
    head = "# This changes the model itself.\n" if changes else ""
    if has_static_cache(names):
        helpers = [_CACHE_NAME, *helpers, *_static_cache_code(names)]
        generate = "with_static_cache(model)"
        set_up = (
            "compiled" if compiles(names) else "captured" if "cuda-graph" in names else "set up"
        )
        head = _LIMITS.format(set_up=set_up) + head
    body = [*changes, *(f"generate = {each}" for each in (generate, *wrappers)), "return generate"]
    main = "def speed_up(model):\n" + textwrap.indent("\n".join(body), "    ") + "\n"
    code = "\n\n".join([*helpers, main])
    imports = "".join(f"{line}\n" for use, line in _IMPORTS.items() if use in code)
    return f"{head}{imports}\n\n{code}".lstrip()


def _static_cache_code(names: Collection[str]) -> list[str]:
    is_graphed = "cuda-graph" in names
    modes = (COMPILE_MODES[name] for name in names if name in COMPILE_MODES)
    loop = _LOOP.format(
        forward=next((f"torch.compile(model, dynamic=False{mode})" for mode in modes), "model"),
        # A graph's step has one length, so cuDNN plans it once. Each prompt has its own.
        read_prompt="without_cudnn_attention(model)" if is_graphed else "model",
        advance="graphed(step)" if is_graphed else "step.advance",
        before_loop=textwrap.indent(_BEFORE_REPLAYS if is_graphed else "", " " * 8),
        next_step=textwrap.indent(_NEXT_REPLAY if is_graphed else _NEXT_STEP, " " * 12),
    )
    return [_STEP, *([_GRAPHED] if is_graphed else []), _REFUSING, loop]
