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
from elsewise.images.models.devices import values_per_batch
from elsewise.images.models.network import Layer, choose_layer, expansion

_RESHAPING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast"}
_CUDA = "CUDAExecutionProvider"


class OnnxNetwork:
    """Layers are named by their output tensors."""

    def __init__(
        self, model: Any, example: torch.Tensor, layer: str | None, device: torch.device | None = None
    ) -> None:
        model = _load(model)
        graph = model.graph
        weights = {tensor.name for tensor in graph.initializer}
        entry = next(value for value in graph.input if value.name not in weights)
        sizes = [size.dim_value for size in entry.type.tensor_type.shape.dim]
        if len(sizes) != 4:
            raise ElsewiseError(
                f"The ONNX model's input has {len(sizes)} axes. Export one that takes images."
            )
        self._input, self._fixed_batch = entry.name, sizes[0]
        self._dtype = onnx.helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type)
        self._channels_last = sizes[3] in (1, 3, 4) and sizes[1] not in (1, 3, 4)
        self._output = graph.output[0].name
        self.gives_logits = _ends_linearly(graph)

        steps, outputs = self._trace(model, example)
        self.layer = choose_layer(steps, outputs, layer)
        has_cuda = _CUDA in onnxruntime.get_available_providers()
        self.device = device if device and device.type == "cuda" and has_cuda else torch.device("cpu")
        self.batch_values = values_per_batch(expansion(steps, example), model.ByteSize(), self.device)
        self._session = _open(model, [self.layer], self.device)

    def run(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The layer's maps and the raw output."""
        results = []
        for part in torch.split(batch, self._fixed_batch or len(batch)):
            values = self._session.run([self.layer, self._output], self._feed(part))
            results.append([torch.from_numpy(value[: len(part)]).float() for value in values])
        maps, output = (torch.cat(parts) for parts in zip(*results, strict=True))
        maps = maps.permute(0, 3, 1, 2) if self.layer in self._turned else maps
        return maps, output.reshape(len(batch), -1)

    @staticmethod
    def digest(model: Any) -> str:
        """A checksum of the graph, with its weights."""
        return hashlib.sha256(_load(model).graph.SerializeToString(deterministic=True)).hexdigest()

    def _feed(self, batch: torch.Tensor) -> dict[str, Any]:
        # A model exported for one batch size gets that size, with the last image repeated.
        batch = batch[torch.arange(self._fixed_batch or len(batch)).clamp(max=len(batch) - 1)]
        batch = batch.permute(0, 2, 3, 1) if self._channels_last else batch
        return {self._input: np.ascontiguousarray(batch.numpy(), self._dtype)}

    def _trace(self, model: onnx.ModelProto, example: torch.Tensor) -> tuple[list[Layer], int]:
        """Every tensor with maps in a real pass, and the number of scores."""
        kinds = {node.output[0]: node.op_type for node in model.graph.node if node.op_type != "Constant"}
        feed = self._feed(example[:1])
        values = dict(
            zip(kinds, _open(model, list(kinds), torch.device("cpu")).run(list(kinds), feed), strict=True)
        )
        steps: list[Layer] = []
        self._turned: set[str] = set()
        convolved: tuple[int, ...] = ()
        for name, kind in kinds.items():
            shape: tuple[int, ...] = getattr(values[name], "shape", ())[1:]
            if len(shape) != 3:
                continue
            convolved = shape if kind == "Conv" else convolved
            if shape[:2] == convolved[1:] != shape[1:]:
                self._turned.add(name)
                shape = (shape[2], *shape[:2])
            steps.append(Layer(name, shape, kind == "Conv", "Pool" in kind))
        return steps, values[self._output].size // len(feed[self._input])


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


def _ends_linearly(graph: onnx.GraphProto) -> bool:
    makers = {node.output[0]: node for node in graph.node}
    node = makers[graph.output[0].name]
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
