import json

from tests.fuzzing import slips


def test_the_stored_slips_still_fit_the_corpus(tmp_path):
    for row in slips.STORED.read_text().splitlines():
        slip = slips.Slip(*json.loads(row)[:-1])
        assert slip.write(tmp_path).read_text() != (slips.CORPUS / slip.script).read_text()


def test_a_seed_stands_for_one_slip():
    assert slips.draw(3) == slips.draw(3) != slips.draw(4)
