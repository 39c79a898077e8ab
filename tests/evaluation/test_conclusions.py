import numpy as np
import pytest

from bibridge.evaluation.bootstrap import bootstrap
from bibridge.evaluation.conclusions import Question, conclusion
from bibridge.evaluation.results import Metric, Result, build_report
from bibridge.evaluation.score_tables import score_bars, score_tables

ASKED = Question("Is it right?", "error", "clones")


def report_of(rows, better="lower", question=ASKED, ideal=None, **offsets):
    """Each result's error is the same noise, and its offset."""
    noise = np.linspace(-0.1, 0.1, rows)
    results = [
        Result(name, scores={"other": bootstrap(noise), "error": bootstrap(noise + offset)})
        for name, offset in offsets.items()
    ]
    metrics = [
        Metric("other", "Other", "lower", "First"),
        Metric("error", "Error", better, "Second", ideal=ideal),
    ]
    report = build_report({"split": "test"}, metrics, results, results[0].name)
    return report | {"conclusion": conclusion(report, [Question(ASKED.text, "absent", "rows"), question])}


def answer(report):
    (only,) = report["conclusion"]["answers"]
    return only["answer"]


def test_wins_ties_and_losses_are_the_models_own():
    report = report_of(40, model=0.5, identity=0.9, mean=0.5, ridge=0.2)
    assert answer(report).startswith(
        "On 40 held-out clones, the model is better than no change. It cannot be told from the average. "
        "It is worse than ridge regression. Error: 0.500 (0.48"
    )
    assert report["conclusion"]["caution"] is None
    table = score_tables(report)[0]
    assert table.title == "Second"
    assert [cell.outcome for (cell,) in table.rows.values()] == [None, "won", "tied", "lost"]
    assert [bar.name for bar in score_bars(report, table.metrics[0])] == [
        "ridge",
        "model",
        "mean",
        "identity",
    ]
    assert "bit is better than flow" in answer(report_of(40, "higher", bit=0.5, flow=0.2))


def test_few_units_are_counted_and_warned_of():
    report = report_of(11, model=0.5, mean=0.5)
    assert answer(report).startswith("On 11 held-out clones, the model cannot be told from the average.")
    assert "only 11 clones" in report["conclusion"]["caution"]
    assert answer(report_of(1, model=0.1, mean=0.9)).startswith(
        "On 1 held-out clone, nothing can be concluded"
    )


@pytest.mark.parametrize(
    ("better", "level", "value", "said"),
    [
        ("higher", {"chance": 0.5}, 0.8, "is better than chance (0.5). It gets 80% (78% to 82%) right."),
        ("higher", {"chance": 0.5}, 0.5, "cannot be told from chance"),
        ("lower", {"ideal": 0.5}, 0.8, "is worse than the ideal"),
        ("lower", {"ideal": 0.5}, 0.3, "cannot be told from the ideal"),
        ("higher", {}, -0.5, "nothing to test it against. Error: -0.500"),
    ],
)
def test_a_lone_model_is_set_against_a_known_level(better, level, value, said):
    question = Question(ASKED.text, "error", "rows", "It gets {} right", level.get("chance"))
    assert said in answer(report_of(40, better, question, level.get("ideal"), model=value))


def test_passing_the_ideal_wins_nothing_and_missing_it_is_said_first():
    (table, _) = score_tables(report_of(40, ideal=0.5, model=0.1, identity=0.4, ot=1.0))
    assert [(cell.outcome, cell.best) for (cell,) in table.rows.values()] == [
        (None, True),
        (None, True),
        ("won", False),
    ]
    assert "the model is worse than the ideal (0.5). It is better" in answer(
        report_of(40, ideal=0.5, model=0.7, mean=1)
    )


def test_rows_that_all_agree_are_given_no_range():
    results = [Result("model", scores={"error": bootstrap(np.ones(12))})]
    report = build_report({"split": "test"}, [Metric("error", "Error", "lower", "First")], results, "model")
    assert conclusion(report, [ASKED])["answers"][0]["answer"].endswith("Error: 1.000.")
