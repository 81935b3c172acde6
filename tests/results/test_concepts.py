from elsewise.results.concepts import ConceptEvidence


def test_a_concept_that_matters_only_in_log_odds_says_so():
    assert str(ConceptEvidence("c1", 0.002, 0.0)).endswith("though its odds clearly fall.")
    assert str(ConceptEvidence("c1", 0.002, 0.0, only_correlates=True)).endswith("the real cause.")
    assert str(ConceptEvidence("c1", 0.4, 0.0)).endswith("of the same area.")
