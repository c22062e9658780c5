"""Every geometry, networks that go through every layer, and the command."""

import json

import pytest
from click.testing import CliRunner
from specimens import NAMES, NETWORKS, build

from rietrans._cli import main


@pytest.fixture(params=NAMES)
def geometry(request):
    return build(request.param)


@pytest.fixture(params=NETWORKS)
def every_layer(request):
    return NETWORKS[request.param]


@pytest.fixture
def networks():
    return list(NETWORKS.values())


@pytest.fixture
def train():
    """Runs `rietrans train` in this process, and gives each geometry's result."""

    def run(*arguments):
        result = CliRunner().invoke(main, ["train", *map(str, arguments), "--json"])
        assert result.exit_code == 0, result.output
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run
