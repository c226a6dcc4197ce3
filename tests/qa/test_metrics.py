import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixelrag.qa.metrics import containment, exact_match, token_f1


@pytest.mark.parametrize(
    ("answer", "accepted", "exact", "contained", "f1"),
    [
        ("The Beatles.", ["beatles"], True, True, 1),
        ("It was William Friedkin", ["Coppola", "William Friedkin"], False, True, 2 / 3),
        ("1984", ["8"], False, False, 0),
        ("15", ["1.5"], False, False, 0),
        ("3.5", ["3"], False, False, 0),
        ("-5", ["5"], False, False, 0),
        ("12,000.", ["12000"], True, True, 1),
        ("1990-1995", ["1990–1995"], True, True, 1),
        ("U.S.", ["US"], True, True, 1),
        ("Kings Cross", ["King's Cross"], True, True, 1),
        ("Hepatitis B", ["Hepatitis A"], False, False, 0.5),
        ("Vitamin A, surely", ["vitamin A"], False, True, 0.5),
        ("C#", ["C++"], False, False, 0),
        ("#1", ["1"], True, True, 1),
        ("5", [".5"], False, False, 0),
        ("30.0 or 0.50", ["30 or .5"], True, True, 1),
        ("", ["A"], False, False, 0),
        ("A", ["A"], True, True, 1),
        ("在北京市", ["北京"], False, True, 2 / 3),
    ],
)
def test_scores_worked_out_by_hand(answer, accepted, exact, contained, f1):
    assert (exact_match(answer, accepted), containment(answer, accepted)) == (exact, contained)
    assert token_f1(answer, accepted) == pytest.approx(f1)


@settings(derandomize=True, database=None)
@given(st.text(max_size=30), st.text(min_size=1, max_size=30).filter(str.strip))
def test_the_gold_answer_is_right_and_an_empty_one_is_not(answer, gold):
    assert exact_match(gold, [gold]) and containment(gold, [gold]) and token_f1(gold, [gold]) == 1
    assert not containment("", [gold])
    assert 0 <= token_f1(answer, [gold]) == token_f1(gold, [answer]) <= 1
