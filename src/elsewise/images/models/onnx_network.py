"""An ONNX file, which is also the route for Keras. Its maps are read by adding an output to a copy."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from elsewise.errors import ElsewiseError
from elsewise.images.models.layers import Kind, Traced
from elsewise.images.models.network import Network

_RESHAPING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast"}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv"), "convolution"),
    **dict.fromkeys(("Gemm", "MatMul"), "linear"),
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), "pool"),
    "LayerNormalization": "norm",
}
_CUDA = "CUDAExecutionProvider"


class OnnxNetwork(Network):
    """Layers are named by their output tensors."""

    def __init__(
        self, model: Any, example: torch.Tensor, layer: str | None, device: torch.device | None = None
    ) -> None:
        self._model = model = _load(model)
        weights = {tensor.name for tensor in model.graph.initializer}
        entry = next(value for value in model.graph.input if value.name not in weights)
        # An open size is written as a name, as 0 or as -1.
        sizes = [max(size.dim_value, 0) for size in entry.type.tensor_type.shape.dim]
        if len(sizes) != 4:
            raise ElsewiseError(
                f"The ONNX model's input has {len(sizes)} axes. Export one that takes images."
            )
        self._input, self._fixed_batch = entry.name, sizes[0]
        self._dtype = onnx.helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type)
        self._channels_last = sizes[3] == example.shape[1] != sizes[1]
        self._returned = [value.name for value in model.graph.output]
        has_cuda = _CUDA in onnxruntime.get_available_providers()
        self._device = device if device and device.type == "cuda" and has_cuda else torch.device("cpu")
        self._sessions: dict[tuple[str, ...], Any] = {}
        self._settle(*self._trace(example[:1]), example[:1], layer, model.ByteSize())

    def __getstate__(self) -> dict[str, Any]:
        """A session cannot travel to a worker, which opens its own."""
        return {**vars(self), "_sessions": {}}

    @property
    def device(self) -> torch.device:
        return self._device

    def outputs(self, batch: torch.Tensor, names: Sequence[str]) -> tuple[dict[str, torch.Tensor], Any]:
        # One session serves the layer and no layer alike.
        read = tuple(names or self._outputs_for([self.layer]))
        if read not in self._sessions:
            self._sessions[read] = _open(self._model, read, self.device)
        wanted, results = [*names, *self._returned], []
        for part in torch.split(batch, self._fixed_batch or len(batch)):
            values = self._sessions[read].run(wanted, self._feed(part))
            results.append([torch.from_numpy(np.atleast_1d(value)) for value in values])
            if self._fixed_batch > 1:
                results[-1] = [value[: len(part)] for value in results[-1]]
        found = {name: torch.cat(parts) for name, *parts in zip(wanted, *results, strict=True)}
        return {name: found[name].float() for name in names}, self._said(found)

    @staticmethod
    def digest(model: Any) -> str:
        """A checksum of the graph, with its weights."""
        return hashlib.sha256(_load(model).graph.SerializeToString(deterministic=True)).hexdigest()

    def _feed(self, batch: torch.Tensor) -> dict[str, Any]:
        # A model exported for one batch size gets that size, with the last image repeated.
        batch = batch[torch.arange(self._fixed_batch or len(batch)).clamp(max=len(batch) - 1)]
        batch = batch.permute(0, 2, 3, 1) if self._channels_last else batch
        return {self._input: np.ascontiguousarray(batch.numpy(), self._dtype)}

    def _said(self, values: dict[str, torch.Tensor]) -> Any:
        return (
            {name: values[name] for name in self._returned}
            if self._returned[1:]
            else values[self._returned[0]]
        )

    def _trace(self, example: torch.Tensor) -> tuple[list[Traced], Any, list[torch.Tensor]]:
        """Every tensor in a real pass, the model's output, and those of its parts that are linear."""
        graph, count = self._model.graph, self._fixed_batch or 1
        kinds = _kinds_by_tensor(graph, self._input)
        names = list(dict.fromkeys([*kinds, *self._returned]))
        session = _open(self._model, names, torch.device("cpu"))
        values = dict(zip(names, session.run(names, self._feed(example)), strict=True))
        shapes = {name: getattr(values[name], "shape", ()) for name in kinds}
        traced = [
            Traced(n, (1, *shape[1:]), kinds[n]) for n, shape in shapes.items() if shape[:1] == (count,)
        ]
        rows = {name: torch.from_numpy(values[name].reshape(count, -1)[:1]) for name in self._returned}
        return traced, self._said(rows), [row for name, row in rows.items() if _is_linear(graph, name)]


def _kinds_by_tensor(graph: onnx.GraphProto, entry: str) -> dict[str, Kind]:
    """The tensors that depend on the image. Position embeddings and the like have the shape of tokens too."""
    reached, kinds = {entry}, {}
    for node in graph.node:
        if node.op_type != "Shape" and reached.intersection(node.input):
            reached.update(node.output)
            kinds[node.output[0]] = _KINDS.get(node.op_type, "other")
    return kinds


def _open(model: onnx.ModelProto, extra_outputs: Sequence[str], device: torch.device) -> Any:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    present = {value.name for value in copy.graph.output}
    copy.graph.output.extend(onnx.ValueInfoProto(name=n) for n in extra_outputs if n not in present)
    on_gpu = [(_CUDA, {"device_id": device.index, "use_tf32": 0})] if device.type == "cuda" else []
    options = onnxruntime.SessionOptions()
    # Left alone, it takes every core whatever the limit, and spins on them while images are decoded.
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(copy.SerializeToString(), options, [*on_gpu, "CPUExecutionProvider"])


def _is_linear(graph: onnx.GraphProto, output: str) -> bool:
    makers = {name: node for node in graph.node for name in node.output}
    node = makers[output]
    while node.op_type in _RESHAPING and node.input[0] in makers:
        node = makers[node.input[0]]
    return node.op_type in ("Gemm", "MatMul", "Add", "Conv")


def _load(model: Any) -> onnx.ModelProto:
    if isinstance(model, onnxruntime.InferenceSession):
        # A session does not give its graph back, but remembers where it came from.
        model = model._model_path or model._model_bytes
    if isinstance(model, onnx.ModelProto):
        return model
    try:
        return onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(Path(model))
    except (OSError, DecodeError) as error:
        name = "The model" if isinstance(model, bytes) else model
        raise ElsewiseError(f"{name} is not a readable ONNX file. Pass one, or a torch module.") from error
