"""Readers and validators for the DICOM objects that mammocad writes."""

import os
import re
import subprocess

from tools import program


def find_items(parent, meaning):
    for child in parent.get("ContentSequence", ()):
        if "ConceptNameCodeSequence" in child and child.ConceptNameCodeSequence[0].CodeMeaning == meaning:
            yield child
        yield from find_items(child, meaning)


def list_meanings(parent, meaning):
    return [item.ConceptCodeSequence[0].CodeMeaning for item in find_items(parent, meaning)]


def run_tool(name, *arguments, check=True, **options):
    process = subprocess.run([program(name), *arguments], capture_output=True, check=check, **options)
    return (process.stdout + process.stderr).decode(errors="replace")


def list_iod_errors(path):
    """Return the errors of dciodvfy, which must have recognised the object."""
    text = run_tool("dciodvfy", path, check=False)
    assert re.search("MammographyCADSR|SoftcopyPresentationState|SCImage", text)
    return [line for line in text.splitlines() if "Error" in line]


def list_dsrdump_errors(path):
    text = run_tool("dsrdump", path)
    assert "Mammography CAD SR" in text
    return re.findall("^[EF]: .*", text, re.MULTILINE)


def list_template_errors(path):
    """Return PixelMed's errors and warnings, except those caused by a double space in its own tables."""
    limits = " ".join(f"-Djdk.xml.xpath{name}Limit=0" for name in ("ExprGrp", "ExprOp", "TotalOp"))
    environment = os.environ | {"JAVA_TOOL_OPTIONS": f"{limits} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    text = run_tool("DicomSRValidator", path, env=environment)
    assert "TID_4000" in text and "Root Template Validation Complete" in text
    return [
        line
        for line in re.findall("(?:Error|Warning): .*", text)
        if '"Failed  ' not in line or "Missing" in line
    ]
