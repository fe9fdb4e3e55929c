import json

from jsonschema import Draft202012Validator

from tests.harness import ROOT

FOLDER = ROOT / "docs/schemas"


def valid(command, document):
    """The document, once it has passed the command's published schema."""
    Draft202012Validator(json.loads((FOLDER / f"{command}.schema.json").read_text())).validate(document)
    return document
