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

from elsewise.errors import ElsewiseError, suggest
from elsewise.images.network import Step, choose_layer

_RESHAPING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast"}


class OnnxNetwork:
    """Layers are named by their output tensors."""

    def __init__(self, model: Any, example: torch.Tensor, layer: str | None) -> None:
        self._model = _load(model)
        graph = self._model.graph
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
        self.gives_logits = self._ends_linearly()

        steps, outputs = self._trace(example)
        self.layer = layer or choose_layer(steps, outputs)
        if self.layer not in (names := [step.name for step in steps]):
            raise ElsewiseError(f"No layer {layer!r} gives maps in this model. {suggest(layer, names[::-1])}")
        self._session = self._open([self.layer])

    def run(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The layer's maps and the raw output."""
        results = []
        for part in torch.split(batch, self._fixed_batch or len(batch)):
            values = self._session.run([self.layer, self._output], self._feed(part))
            results.append([torch.from_numpy(value[: len(part)]).float() for value in values])
        maps, output = (torch.cat(parts) for parts in zip(*results, strict=True))
        return maps.permute(0, 3, 1, 2) if self.layer in self._turned else maps, output.reshape(
            len(batch), -1
        )

    @staticmethod
    def digest(model: Any) -> str:
        """A checksum of the graph, with its weights."""
        return hashlib.sha256(_load(model).graph.SerializeToString(deterministic=True)).hexdigest()

    def _feed(self, batch: torch.Tensor) -> dict[str, Any]:
        # A model exported for one batch size gets that size, with the last image repeated.
        batch = batch[torch.arange(self._fixed_batch or len(batch)).clamp(max=len(batch) - 1)]
        batch = batch.permute(0, 2, 3, 1) if self._channels_last else batch
        return {self._input: np.ascontiguousarray(batch.numpy(), self._dtype)}

    def _open(self, extra_outputs: Sequence[str]) -> onnxruntime.InferenceSession:
        copy = onnx.ModelProto()
        copy.CopyFrom(self._model)
        present = {value.name for value in copy.graph.output}
        copy.graph.output.extend(onnx.ValueInfoProto(name=n) for n in extra_outputs if n not in present)
        return onnxruntime.InferenceSession(copy.SerializeToString(), providers=["CPUExecutionProvider"])

    def _trace(self, example: torch.Tensor) -> tuple[list[Step], int]:
        """Every tensor with maps in a real pass, and the number of scores."""
        kinds = {
            node.output[0]: node.op_type for node in self._model.graph.node if node.op_type != "Constant"
        }
        feed = self._feed(example[:1])
        values = dict(zip(kinds, self._open(list(kinds)).run(list(kinds), feed), strict=True))
        steps: list[Step] = []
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
            steps.append(Step(name, shape, kind == "Conv", "Pool" in kind))
        return steps, values[self._output].size // len(feed[self._input])

    def _ends_linearly(self) -> bool:
        makers = {node.output[0]: node for node in self._model.graph.node}
        node = makers[self._output]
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
