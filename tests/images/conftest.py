import pytest
import torch

import elsewise as ew

from . import planted


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """These networks are so small that threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("pictures")
    planted.write(root, 120)
    return root


@pytest.fixture(scope="session")
def paths(folder):
    """Marked and clean by turns."""
    return sorted(folder.glob("*/*.png"), key=lambda path: path.name)


@pytest.fixture(scope="session")
def vision(folder):
    return ew.ImageExplainer(planted.RedDetector(), folder, preprocess=planted.PREPROCESS)


@pytest.fixture(scope="session")
def rules(vision):
    return vision.rules()


@pytest.fixture
def explain(paths):
    """Makes an explainer, by default of the red detector on 40 pictures."""

    def make(model=None, images=None, **options):
        model = planted.RedDetector() if model is None else model
        return ew.ImageExplainer(
            model, paths[:40] if images is None else images, **{"preprocess": planted.PREPROCESS, **options}
        )

    return make
