import pytest

import seqjax
from seqjax import UserError
from seqjax.runs import start
from seqjax.tasks.table import find_task
from seqjax.training.weights import count_parameters


def size(name, data, **flags):
    task = find_task(name)
    problem, _ = start.checked(task, start.create_config(task, flags, {})[0], {"data": data})
    return count_parameters(task.code.make_model(problem))


@pytest.mark.parametrize(
    "flags", [{"model": "lstm"}, {"model": "dense"}, {"model": "deltanet", "heads": 3}]
)
def test_any_model_is_given_the_size_that_is_asked_for(weather, flags):
    found = size("forecast", weather, target="temp", parameters=60_000, **flags)
    assert found == pytest.approx(60_000, rel=0.05)


def test_text_models_are_sized_with_their_embeddings(topics, reviews, numbers):
    for name, data in {"lm": topics, "sentiment": reviews, "translate": numbers}.items():
        assert size(name, data, model="gru", parameters=300_000) == pytest.approx(300_000, rel=0.05)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"parameters": 3}, "the nearest that gru comes"),
        ({"parameters": 9, "hidden": 4}, "no effect"),
    ],
)
def test_a_size_that_cannot_be_had_is_refused(weather, flags, message):
    with pytest.raises(UserError, match=message):
        size("forecast", weather, target="temp", **flags)


def test_a_size_past_the_memory_is_refused_before_a_model_is_made(topics):
    with pytest.raises(seqjax.UserError, match="GB of memory"):
        seqjax.train("lm", data=topics, parameters=2 * 10**11)
