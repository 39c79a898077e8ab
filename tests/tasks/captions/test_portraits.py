"""What the default recipe does once it has learned, as the built-in model has."""

import numpy as np
import pytest

import bibridge

PROMPT = "a smiling person with short hair and glasses, in a blue top"


@pytest.fixture(scope="module")
def portraits():
    return bibridge.Pipeline.from_pretrained("portraits", device="cpu")


def test_one_step_is_the_expected_picture_without_guidance(portraits):
    assert portraits.imagine(PROMPT, steps=1) == portraits.imagine(PROMPT, steps=1, guidance=0)
    assert portraits.imagine(PROMPT, steps=3) != portraits.imagine(PROMPT, steps=3, guidance=0)


def test_an_edit_of_the_top_leaves_the_head(portraits):
    (source,) = portraits.imagine(PROMPT)
    (edited,) = portraits.edit(source, caption=PROMPT, to=PROMPT.replace("blue", "yellow"), frames=1).images
    change = np.abs(np.int16(edited) - source)
    red, green, blue = np.asarray(edited)[-2, 12]
    assert change[:48].mean() < 3 and min(red, green) > 170 and blue < 120


def test_variations_drift_further_with_each_strength(portraits):
    (source,) = portraits.imagine(PROMPT)
    varied = (np.int16(portraits.vary(source, strength=strength)) for strength in (0, 0.2, 0.4, 0.6, 0.8, 1))
    drifts = [np.abs(each - np.int16(source)).mean() for each in varied]
    assert drifts[0] == 0 and (np.diff(drifts) > 0).all()
