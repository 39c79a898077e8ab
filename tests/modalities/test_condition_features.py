import numpy as np
import pytest

import bibridge
from bibridge.modalities.cell.conditions import CONTROL, Conditions, read_features


def test_a_treatment_of_zeros_is_told_from_the_control():
    conditions = Conditions.fit(["a", "b"], "none", read_features({"a": {"x": 0}, "b": {"x": 1}}))
    assert len(conditions.told(np.array([CONTROL, 0, 1])).unique(dim=0)) == 3


def test_a_known_condition_with_other_numbers_is_refused():
    conditions = Conditions.fit(["a"], "none", read_features({"a": {"x": 1}, "b": {"x": 3}}))
    with pytest.raises(bibridge.BibridgeError, match="knows b by other numbers"):
        conditions.describing(read_features({"b": {"x": 9}}), "none")
