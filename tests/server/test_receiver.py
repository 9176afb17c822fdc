"""What the node accepts: callers, transfer syntaxes, limits and TLS."""

import socket
import subprocess
from contextlib import ExitStack

import imagecodecs
import numpy as np
import pytest
from bench.dicom_peers import HOST, Archive, Node, run_client, wait_until, write_study
from numpy.testing import assert_array_equal
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from mammocad import InputError, read
from mammocad._server.config import Caller, Destination
from server_methods import OPTIONS
from tools import mammocad, program

CALLER = "-aet", "MODALITY"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    callers = "--allow", f"MODALITY@{HOST}", "--allow", "OTHER@127.0.0.2/31"
    limits = "--max-object-mb", 1, "--max-associations", 2, "--idle-timeout", 3
    with Node(tmp_path_factory.mktemp("receiver") / "node", *callers, *limits, *OPTIONS) as node:
        yield node


def associate(node, title="MODALITY", address=HOST, contexts=((Verification, None),)):
    entity = AE(title)
    for sop_class, syntax in contexts:
        entity.add_requested_context(sop_class, syntax)
    return entity.associate(HOST, node.port, bind_address=(address, 0))


def test_node_accepts_only_listed_pairs_of_title_and_address(node):
    assert run_client("echoscu", node.port, *CALLER).returncode == 0
    assert "Calling AE Title Not Recognized" in run_client("echoscu", node.port, "-aet", "OTHER").stderr
    assert not associate(node, "MODALITY", "127.0.0.2").is_established
    association = associate(node, "OTHER", "127.0.0.3")
    assert association.send_c_echo().Status == 0
    association.release()


def test_node_stores_every_transfer_syntax(node, views, tmp_path):
    pixels = views[0].pixels
    lossless, wavelet = {"lossless": True, "bitspersample": 12}, {"codecformat": "j2k", "reversible": True}
    variants = {
        "-xi": (uid.ImplicitVRLittleEndian, None),
        "-xb": (uid.ExplicitVRBigEndian, None),
        "-xd": (uid.DeflatedExplicitVRLittleEndian, None),
        "-xr": (uid.RLELossless, None),
        "-xs": (uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(pixels, **lossless)),
        "-xt": (uid.JPEGLSLossless, imagecodecs.jpegls_encode(pixels)),
        "-xv": (uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(pixels, **wavelet)),
        "-xx": (uid.JPEGExtended12Bit, imagecodecs.jpeg8_encode(pixels, 100, bitspersample=12)),
    }
    for number, (option, (syntax, stream)) in enumerate(variants.items(), 100):
        (path,) = write_study(tmp_path, number, views[:1])
        dataset = dcmread(path)
        if stream:
            dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([bytes(stream)]), syntax
        elif syntax == uid.RLELossless:
            dataset.compress(syntax, encoding_plugin="pydicom")
        dataset.save_as(path)
        earlier = set(node.list_received_images())
        assert node.send(*CALLER, "-R", option, path), option
        (stored,) = set(node.list_received_images()) - earlier
        if option != "-xb":  # storescu offers big-endian only as a preference
            assert dcmread(stored).file_meta.TransferSyntaxUID == syntax
        assert np.abs(read(stored).pixels.astype(int) - pixels).max() <= (3 if option == "-xx" else 0)

    # DCMTK 3.6.7 cannot propose these.
    syntaxes = uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.ExplicitVRBigEndian
    association = associate(node, contexts=[(dataset.SOPClassUID, syntax) for syntax in syntaxes])
    assert len(association.accepted_contexts) == len(syntaxes)
    association.release()


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_received_text_reaches_no_path_or_log(node, views, tmp_path):
    text = "../../secret"
    (path,) = write_study(tmp_path, 1, views[:1], StudyInstanceUID=text, PatientID=text, SOPInstanceUID=text)
    earlier = set(node.list_received_images())
    assert node.send(*CALLER, path)
    (stored,) = set(node.list_received_images()) - earlier
    assert_array_equal(read(stored).pixels, views[0].pixels)
    assert not list(node.directory.parent.rglob("*secret*")) and "secret" not in node.log_path.read_text()


def test_node_rejects_object_without_study_or_over_size_limit(node, views, tmp_path):
    earlier = node.list_received_images()
    assert not node.send(*CALLER, *write_study(tmp_path, 1, views[:1], StudyInstanceUID=""))
    assert not node.send(*CALLER, *write_study(tmp_path, 2, views[:1], PixelData=bytes(1_100_000)))
    wait_until(lambda: "over 1000000 bytes" in node.log_path.read_text())
    assert node.list_received_images() == earlier
    assert node.send(*CALLER, *write_study(tmp_path, 3, views))  # the limit is for each object


def test_node_limits_associations_and_closes_idle_ones(node):
    with socket.create_connection((HOST, node.port), 30) as stalled:
        stalled.sendall(b"\x01\0\0\0\0\x40")  # the start of an association request
        associations = [wait_until(lambda: (new := associate(node)).is_established and new) for _ in range(2)]
        assert "Local Limit Exceeded" in run_client("echoscu", node.port, *CALLER).stderr
        wait_until(lambda: all(association.is_aborted for association in associations))
        assert stalled.recv(1) == b""
    wait_until(lambda: run_client("echoscu", node.port, *CALLER).returncode == 0)


def test_serve_rejects_unsafe_or_invalid_options(node, tmp_path):
    for options, message in [
        (("--host", "0.0.0.0"), "needs --allow"),
        (("--tls", "receive"), "--tls-certificate"),
        (("--port", node.port), "cannot listen"),
        (("--port", 0, "--method", "unknown"), "unknown"),
        (("--port", 0, "-o", node.directory), "another node"),
    ]:
        status, _, err = mammocad("serve", "-o", tmp_path / "node", *options)
        assert status == 1 and message in err and "Traceback" not in err


def test_peers_are_parsed_or_rejected_with_cause():
    assert Destination.parse("MY PACS@[::1]:104") == Destination("MY PACS", "::1", 104)
    assert Caller.parse("A@127.0.0.0/8").has_address("::ffff:127.0.0.9")
    for text in ("PACS", "PACS@localhost", "PACS@localhost:70000", f"{'A' * 17}@localhost:104"):
        with pytest.raises(InputError, match=r"AE@HOST:PORT|AE title"):
            Destination.parse(text)
    with pytest.raises(InputError, match="AE@ADDRESS"):
        Caller.parse(HOST)


def create_certificate(path):
    """Write a self-signed certificate for the loopback address, with its key, and return ``path``."""
    command = (
        f"req -x509 -newkey rsa:2048 -nodes -subj /CN={path.stem} -addext subjectAltName=IP:{HOST}".split()
    )
    key_path = path.with_suffix(".key")
    subprocess.run(
        [program("openssl"), *command, "-keyout", key_path, "-out", path], check=True, capture_output=True
    )
    path.write_text(path.read_text() + key_path.read_text())
    return path


def test_tls_authenticates_peers_in_both_directions(views, tmp_path):
    own, trusted, unknown = (
        create_certificate(tmp_path / f"{name}.pem") for name in ("own", "trusted", "unknown")
    )
    paths = write_study(tmp_path / "inputs", 1, views)
    with ExitStack() as stack:
        archives = [
            stack.enter_context(Archive(tmp_path / path.stem, "+tls", path, path, "+cf", own))
            for path in (trusted, unknown)
        ]
        destinations = [f"--destination={archive.destination}" for archive in archives]
        tls = "--tls-certificate", own, "--tls-ca", trusted
        node = stack.enter_context(Node(tmp_path / "node", *destinations, *tls, *OPTIONS))
        stack.enter_context(socket.create_connection((HOST, node.port)))  # a stalled handshake blocks nobody
        assert not node.send(*paths) and not node.send("+tls", unknown, unknown, "+cf", own, *paths)
        assert node.send("+tls", trusted, trusted, "+cf", own, *paths)
        wait_until(lambda: archives[0].list_report_paths() and "TLS certificate" in node.log_path.read_text())
    assert not list(archives[1].directory.iterdir())
