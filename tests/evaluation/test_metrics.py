import numpy as np
import pytest
from sklearn import metrics as reference

from iceman_edge.evaluation.metrics import alert_management, level_counts, metrics, metrics_of


@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    attack = random.random(500) < 0.3
    levels = np.where(random.random(500) < 0.5, attack, random.integers(4, size=500))
    flagged = np.isin(levels, (1, 2))
    tpr, tnr = reference.recall_score(attack, flagged), reference.recall_score(~attack, ~flagged)
    assert metrics(attack, levels) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(attack, flagged),
            "f1": reference.f1_score(attack, flagged),
            "tpr": tpr,
            "tnr": tnr,
            "fpr": 1 - tnr,
            "fnr": 1 - tpr,
            "auc": reference.roc_auc_score(attack, np.array([0, 2, 2, 1])[levels]),
            "mcc": reference.matthews_corrcoef(attack, flagged),
        }
    )


def test_what_one_class_cannot_show_is_none():
    found = metrics([False] * 4, [0, 0, 3, 1])
    assert [name for name, value in found.items() if value is None] == ["tpr", "fnr", "auc", "mcc"]
    assert found["fpr"] == 0.25


def test_counts_of_a_long_log_do_not_overflow():
    counts = np.array([[9, 1, 0, 0], [1, 9, 0, 0]])
    assert metrics_of(counts * 10**9) == pytest.approx(metrics_of(counts))


def test_alert_management_follows_the_papers_four_classes():
    random = np.random.default_rng(0)
    attack, levels = random.random(400) < 0.5, random.integers(4, size=400)
    verdict = levels % 2 == 1
    deserved = np.select([attack & verdict, attack, verdict], [1, 2, 3], 0)
    assert alert_management(level_counts(attack, levels)) == {
        "filtering_accuracy": (levels == deserved).mean(),
        "prioritisation_accuracy": (levels == deserved).mean(),
        "false_alarms_before": (verdict & ~attack).sum(),
        "false_alarms_after": (np.isin(levels, (1, 2)) & ~attack).sum(),
    }
