import json

import pytest
from jsonschema import Draft202012Validator, ValidationError

from gpudrift.report import json as documents
from gpudrift.report.schema import schemas
from tests.report.sample import sample
from tests.report.schemas import FOLDER, valid


def test_the_published_schemas_are_current_and_well_formed():
    published = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert published == schemas(), "run `make docs`"
    for text in published.values():
        Draft202012Validator.check_schema(json.loads(text))


@pytest.mark.parametrize("damage", [{"schema": 2}, {"complete": None}, {"findings": [{"id": "only"}]}])
def test_the_schema_tells_a_report_from_a_damaged_one(damage):
    report = valid("report", json.loads(documents.report(sample())))
    with pytest.raises(ValidationError):
        valid("report", report | damage)
