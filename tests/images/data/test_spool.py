import resource
import signal
import tempfile

import pytest
import torch

import elsewise as ew
from elsewise.images.data.spool import Spool


def test_a_full_disk_is_named_with_its_remedy():
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        with pytest.raises(ew.ElsewiseError, match="set TMPDIR") as error:
            Spool([torch.zeros(5, 4, 512, 512)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert tempfile.gettempdir() in str(error.value)
