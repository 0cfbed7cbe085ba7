"""A written machine loads as itself."""

import sys

import attrs
import pytest

from machine import CanopyError, Machine
from machine.spec.writer import as_toml, assembled

EVERY_CHARACTER = "".join(chr(x) for x in range(sys.maxunicode + 1) if not 0xD800 <= x < 0xE000)


def loaded(machine, folder):
    path = folder / f"{machine.name}.toml"
    path.write_bytes(as_toml(machine).encode())
    return Machine.load(path)


@pytest.mark.parametrize("name", Machine.presets())
def test_a_preset(name, tmp_path):
    preset = Machine.load(name)
    again = loaded(preset, tmp_path)
    assert (again.spec, set(again.parameters())) == (preset.spec, set(preset.parameters()))


def test_every_character_in_a_note_or_a_description(tmp_path):
    first, *others = Machine.load("ideal").parameters()
    machine = assembled("odd", '\x7f\r\n"\\u007f', [first._replace(note=EVERY_CHARACTER), *others])
    is_same = loaded(machine, tmp_path) == machine  # pytest would take long to show a difference
    assert is_same


@pytest.mark.parametrize("tier", ["mémoire", "内存", "l²", "2-level"])
def test_any_name_of_a_tier(tier, tmp_path):
    parameters = Machine.load("qcdoc").parameters()
    renamed = [x._replace(key=x.key.replace(".edram.", f".{tier}.")) for x in parameters]
    machine = assembled("odd", "", renamed)
    assert tier in dict(machine.spec.node.memory)
    assert loaded(machine, tmp_path).spec == machine.spec


def test_text_that_is_not_unicode_is_refused():
    with pytest.raises(CanopyError, match="not valid Unicode"):
        as_toml(attrs.evolve(Machine.load("ideal"), description="caf\udce9"))
