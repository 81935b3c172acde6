import numpy as np
import pytest
import torch

import elsewise as ew
from elsewise import progress
from elsewise.images.models import devices
from elsewise.images.models.torch_network import TorchNetwork

from .. import planted

SHORTAGES = {
    "cuda": torch.OutOfMemoryError("CUDA out of memory."),
    "cpu": RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 80 bytes."),
    "onnx": Exception("[ONNXRuntimeError] : 1 : FAIL : Failed to allocate memory for requested buffer"),
    "numpy": MemoryError(),
}


@pytest.mark.parametrize("allocator", SHORTAGES)
def test_a_batch_that_does_not_fit_is_halved(allocator, explain, vision, paths):
    def three_at_most(logits):
        if len(logits) > 3:
            raise SHORTAGES[allocator]
        return logits

    cramped = explain(planted.Finished(three_at_most))
    assert np.allclose(
        cramped.state.classifier.probabilities(paths), vision.state.classifier.probabilities(paths)
    )


def test_a_model_that_fails_on_the_other_device_stays_where_it_is():
    model, batch = planted.RedDetector(), torch.rand(1, 3, 64, 64)
    with pytest.warns(UserWarning, match="stays on the CPU"):
        network = TorchNetwork(model, batch, None, torch.device("meta"))
    assert torch.equal(network.run(batch)[1], model(batch))


def test_cuda_convolutions_get_their_own_precision_back():
    def precision():
        newer = getattr(torch.backends.cudnn, "conv", None)
        return newer.fp32_precision if newer else torch.backends.cudnn.allow_tf32

    before = precision()
    with devices.full_precision(torch.device("cuda")):
        assert precision() in ("ieee", False)
    assert precision() == before


def test_a_missing_device_is_named(explain):
    with pytest.raises(ew.ElsewiseError, match="device='cuda:99'"):
        explain(device="cuda:99")


def test_a_parallel_part_runs_on_one_gpu_while_it_is_hooked():
    """Each replica would call the hook with its own part of the batch."""
    parallel, seen = torch.nn.DataParallel(planted.RedDetector()), []
    parallel.device_ids = [0, 1]
    parallel.forward = lambda batch: seen.append(list(parallel.device_ids)) or parallel.module(batch)
    TorchNetwork(torch.nn.Sequential(parallel), torch.rand(1, 3, 64, 64), None)
    assert (seen[0], parallel.device_ids) == ([0], [0, 1])


def test_a_pass_can_be_given_up_between_batches(vision, paths):
    def give_up():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.watched_by(give_up):
        vision.predict(paths)
