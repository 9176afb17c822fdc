import numpy as np
import pytest

from mammocad._inference.network import Network

torch = pytest.importorskip("torch")
pytest.importorskip("pnnx")


def test_export_matches_pytorch_at_another_input_size(capfd):
    from mammocad._inference.export import export

    torch.manual_seed(0)
    nn = torch.nn
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 1))
    arrays = export(module, torch.randn(1, 3, 16, 16), "net")
    assert module.training
    image = torch.randn(1, 3, 21, 33)
    expected = module.eval()(image)[0].detach().numpy()
    np.testing.assert_allclose(Network.load(arrays, "net")(image[0].numpy()), expected, atol=5e-3)
    assert capfd.readouterr() == ("", "")
