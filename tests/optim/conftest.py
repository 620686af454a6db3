import pytest
import torch


@pytest.fixture(autouse=True)
def float64_by_default():
    """Several oracles keep their scalars in the default type."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(before)
