"""The manual's set-up with Orthanc, in a network namespace because it cannot listen on loopback alone."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from bench.dicom_peers import Node, Service, run_client, wait_until, write_study

from tools import program

ROOT = Path(__file__).parents[2]


def call_orthanc(path, body=None):
    data = None if body is None else json.dumps(body).encode()
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:8042/{path}", data, 60) as response:
        return json.load(response)


def run_round_trip(directory, orthanc):
    manual = (ROOT / "docs/serve.md").read_text()
    blocks = dict(re.findall(r"```(json|lua)\n(.*?)```", manual, re.S))
    (directory / "orthanc.json").write_text(blocks["json"])
    (directory / "forward.lua").write_text(blocks["lua"])
    os.chdir(directory)
    node = Node(directory / "node", *re.search(r"^ *mammocad serve -o results (.*)", manual, re.M)[1].split())
    node.command += ["--port", "11112"]
    with node, Service([orthanc, "orthanc.json"], directory / "orthanc.log", 8042):
        assert run_client("storescu", 4242, *directory.glob("inputs/*")).returncode == 0
        wait_until(lambda: node.list_states() == ["delivered"] and not node.list_received_images())
        (study,) = call_orthanc("studies")
        modalities = [
            series["MainDicomTags"]["Modality"] for series in call_orthanc(f"studies/{study}/series")
        ]
        assert set(modalities) == {"MG", "PR", "SR"} and len(call_orthanc("instances")) == 10
        assert call_orthanc("modalities/mammocad/store", {"Resources": [study]})["FailedInstancesCount"] == 0
        assert node.list_states() == ["delivered"] and not node.list_received_images()


def test_study_sent_to_orthanc_gains_results(views, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}:{ROOT}")
    write_study(tmp_path / "inputs", 1, views)
    script = f'{program("ip")} link set lo up && exec "$@"'
    namespace = [program("unshare"), "--map-root-user", "--net", "sh", "-c", script, "sh"]
    command = [*namespace, sys.executable, __file__, tmp_path, program("Orthanc")]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr + "".join(
        log.read_text() for log in tmp_path.glob("*.log")
    )


if __name__ == "__main__":
    run_round_trip(Path(sys.argv[1]), sys.argv[2])
