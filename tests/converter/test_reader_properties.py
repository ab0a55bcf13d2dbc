import pytest
from google.protobuf import text_encoding
from hypothesis import given
from hypothesis import strategies as st
from mutations import trial

import ortops
from ortops.converter.frontends.caffe import prototxt
from ortops.converter.frontends.darknet import cfg

keys = st.from_regex(r"[a-z_][a-z0-9_]{0,6}", fullmatch=True)
strings = st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff"), max_size=8)
messages = st.recursive(
    st.just({}),
    lambda inner: st.dictionaries(
        keys, st.lists(strings | inner, min_size=1, max_size=3), max_size=3
    ),
    max_leaves=12,
)


def plain(fields):
    return {
        key: [
            entry.value if isinstance(entry.value, str) else plain(entry.value) for entry in entries
        ]
        for key, entries in fields.items()
    }


@given(messages, st.sampled_from([" ", "\n", " # {'\n", "\t"]), st.sampled_from(["{}", "<>"]))
def test_a_prototxt_reads_back(message, gap, brackets):
    def value(item):
        if isinstance(item, str):
            return f'"{text_encoding.CEscape(item.encode(), False)}"'
        return brackets[0] + gap + write(item) + gap + brackets[1]

    def write(fields):
        return gap.join(f"{key}:{gap}{value(item)}" for key in fields for item in fields[key])

    assert plain(prototxt.parse(write(message), "file")) == message


@given(
    st.lists(st.tuples(keys, st.dictionaries(keys, st.integers(-99, 99).map(str), max_size=4))),
    st.sampled_from(["\n", " \n\n", "\n; [x]\n", "\n\t# a=1\n"]),
)
def test_a_cfg_reads_back(sections, gap):
    lines = [
        line
        for kind, fields in sections
        for line in [f"[{kind}]", *map(" = ".join, fields.items())]
    ]
    records = cfg.parse(gap.join(lines), "file")
    assert [(r.type, {key: e[0].value for key, e in r.fields.items()}) for r in records] == sections


@pytest.mark.filterwarnings("ignore::ortops.ConversionWarning")
@given(st.sampled_from([b"[net]\n", b"layer {"]), st.binary(max_size=60), st.binary(max_size=60))
def test_noise_is_refused(opening, text, weights):
    with pytest.raises(ortops.ConversionError):
        ortops.convert(opening + text, weights)


@pytest.mark.parametrize("framework", ["caffe", "darknet"])
def test_mutants_give_a_valid_model_or_a_refusal(framework):
    assert {trial(framework, seed) for seed in range(150)} == {True, False}
