import pytest

from cohortkg.template import load_template, shipped_templates

PREFIXES = "".join(
    f"@prefix {name}: <https://cohortkg.example/{name}#> .\n"
    for name in ("pattern", "record", "var", "own", "earlier", "later")
) + ("@prefix ex: <https://example.org/schema#> .\n@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .\n")


@pytest.fixture(scope="session", params=shipped_templates())
def template(request):
    """Each folder of `templates/` in turn. A test that takes this is part of every template's contract."""
    return load_template(request.param)


@pytest.fixture
def written(tmp_path):
    """Write a template folder from the text of its patterns, which start on line 9, and its manifest."""

    def write(patterns, manifest="", name="own"):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        (folder / "template.yaml").write_text(f"format: 1\n{manifest}")
        (folder / "patterns.trig").write_text(PREFIXES + patterns)
        return folder

    return write
