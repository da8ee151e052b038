from scripts.inputs_doc import inputs_page
from tests.support import PROJECT


def test_the_page_on_inputs_is_current():
    assert (PROJECT / "docs/inputs.md").read_text(encoding="utf-8") == inputs_page(), "run `make generate`"
