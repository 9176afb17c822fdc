import re

from mammocad import datasets
from mammocad.evaluation import published


def parse_metric(line, name):
    return float(re.search(rf"{name} ([\d.]+)", line)[1])


def test_tophat_protocol_marks_similar_pixel_count_to_paper(data):
    marked, scores = published.score_tophat_pixels("tophat-pfcm", datasets.load(data / "mini-mias"))
    assert 1300 < int(marked.split()[0].replace(",", "")) < 5300  # the paper has 2,644
    assert parse_metric(scores, "AUC") > 0.95


def test_narrow_pnn_memorises_training_images(data):
    (line,) = published.score_wavelet_pnn(datasets.load(data / "mini-mias")[:12])
    assert parse_metric(line, "accuracy") == 1
