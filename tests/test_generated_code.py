from pathlib import Path

from scripts.generate_reference import reference
from scripts.generate_stubs import generate

ROOT = Path(__file__).parents[1]


def stubs(root):
    return {
        str(path.relative_to(root)): path.read_text() for path in root.glob("pleat/*/v1/*_pb2*")
    }


def test_the_stubs_are_those_of_the_protos(tmp_path):
    generate(tmp_path)
    assert stubs(ROOT) == stubs(tmp_path), "run `make protos`"
    assert stubs(ROOT)


def test_the_api_reference_is_that_of_the_protos():
    assert (ROOT / "docs/api.md").read_text() == reference(), "run `make protos`"
