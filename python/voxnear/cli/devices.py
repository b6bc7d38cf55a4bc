"""List the devices that can be used, and say why others cannot."""

import argparse

import voxnear
from voxnear.cli.options import best_device
from voxnear.cli.report import Report, table

EXAMPLES = """\
example:
  voxnear devices --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none of its own."""


def run(arguments: argparse.Namespace) -> Report:
    present = {name: voxnear.describe(name) for name in voxnear.devices()}
    absent = {}
    for kind in ("cuda", "sycl"):
        try:
            voxnear.describe(kind)
        except voxnear.DeviceError as error:
            absent[kind] = str(error)
    default = best_device()
    facts = {
        "devices": [{"name": name, "description": text} for name, text in present.items()],
        "default": default,
        "threads": voxnear.get_num_threads(),
        "unavailable": absent,
    }
    rows = [[name, text, "default" * (name == default)] for name, text in present.items()]
    return Report(facts, [*table(["device", "hardware", ""], rows), *absent.values()])
