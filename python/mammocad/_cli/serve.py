"""``mammocad serve``."""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mammocad._cli import common
from mammocad._support.errors import InputError

_SECONDS = click.FloatRange(0, 1e6, min_open=True)


def _parse_with_config(parse: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Return an option's callback. ``parse`` gets the module ``config``, which is slow to import."""

    def parse_option(_: click.Context, __: click.Parameter, value: Any) -> Any:
        from mammocad._server import config

        try:
            return parse(config, value)
        except InputError as error:
            raise click.BadParameter(str(error)) from None

    return parse_option


@click.command(context_settings={"show_default": True})
@click.option("-o", "--output", type=common.PATH, required=True, metavar="DIR", help="The results and queue.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Any but loopback needs --allow.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=11112, metavar="N", help="The port to listen on."
)
@click.option(
    "--ae-title",
    default="MAMMOCAD",
    metavar="AE",
    callback=_parse_with_config(lambda config, title: config.check_ae_title(title)),
    help="The node's own AE title.",
)
@click.option(
    "--allow",
    "callers",
    multiple=True,
    metavar="AE@ADDRESS",
    callback=_parse_with_config(lambda config, texts: tuple(map(config.Caller.parse, texts))),
    help="Accept this caller, and no unlisted one. Repeatable.",
)
@click.option(
    "--destination",
    "destinations",
    multiple=True,
    metavar="AE@HOST:PORT",
    callback=_parse_with_config(lambda config, texts: tuple(map(config.Destination.parse, texts))),
    help="Send the results there. Repeatable.",
)
@click.option(
    "--study-timeout",
    type=_SECONDS,
    default=300,
    metavar="SECONDS",
    help="Report a study that lacks a standard view this long after its last image.",
)
@click.option("--keep-images", is_flag=True, help="Keep received images after their report is delivered.")
@click.option("--secondary-capture", is_flag=True, help="Also send a DICOM image of the marked study.")
@common.show_identifiers
@click.option(
    "--tls", type=click.Choice(["receive", "send", "both"]), help="Use TLS; both if a TLS file is set."
)
@click.option("--tls-certificate", type=common.PATH, metavar="FILE", help="The node's certificate, in PEM.")
@click.option("--tls-key", type=common.PATH, metavar="FILE", help="Its unencrypted key, if in another file.")
@click.option(
    "--tls-ca", type=common.PATH, metavar="FILE", help="Require peers' certificates to chain to these."
)
@click.option(
    "--max-object-mb", type=click.IntRange(1, 500), default=200, metavar="N", help="The size limit."
)
@click.option("--max-associations", type=click.IntRange(1, 100), default=10, metavar="N", help="At one time.")
@click.option("--idle-timeout", type=_SECONDS, default=60, metavar="SECONDS", help="Of an association.")
@common.method
@common.model
@common.threshold
@common.settings
@common.spacing
@common.threads
def serve(output: Path, tls: str | None, max_object_mb: int, **options: Any) -> None:
    """Run a DICOM node that receives mammograms, analyses each study and sends the results."""
    if not importlib.util.find_spec("pynetdicom"):
        raise InputError('serve needs pynetdicom: install the `serve` extra, as in pip install ".[serve]"')
    from mammocad._server.config import Config, create_tls_context
    from mammocad._server.node import run_node
    from mammocad.mammogram import check_spacing

    tls_files = [options.pop(f"tls_{name}") for name in ("certificate", "key", "ca")]
    tls = tls or ("both" if any(tls_files) else None)
    spacing = options.pop("spacing")
    names = "model", "threshold", "threads", "secondary_capture", "show_identifiers"
    analysis = {name: options.pop(name) for name in names} | {
        "method": common.enable_local_method(options.pop("method")),
        "options": options.pop("settings"),
        "spacing_mm": spacing and check_spacing(spacing, "--spacing"),
    }
    config = Config(
        output_directory=output.absolute(),
        max_object_bytes=max_object_mb * 1_000_000,
        receive_tls=create_tls_context(True, *tls_files) if tls in ("receive", "both") else None,
        send_tls=create_tls_context(False, *tls_files) if tls in ("send", "both") else None,
        analysis=analysis,
        **options,
    )
    run_node(config)
