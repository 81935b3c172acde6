from elsewise.results.concepts import ConceptEvidence, Pasting
from elsewise.results.shares import Share


def test_a_concept_that_matters_only_in_log_odds_says_so():
    pasting = Pasting(Share(0, 12), Share(0, 12), 1.1, (0.8, 1.4))
    assert "turns none, and makes the odds 3 times as high" in str(
        ConceptEvidence("c1", 0.002, 0.0, pasting=pasting)
    )
    assert str(ConceptEvidence("c1", 0.002, 0.0, only_correlates=True)).endswith("the real cause.")
    assert str(ConceptEvidence("c1", 0.4, 0.0)).endswith("of the same area.")
