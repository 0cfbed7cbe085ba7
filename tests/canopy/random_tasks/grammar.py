"""Write random text from templates."""

import random
import re


class Grammar:
    """Replaces each `{kind}` of a template with one of the kind's `rules`, or of its `atoms`."""

    def __init__(self, seed, rules, atoms):
        self.rng, self.rules, self.atoms = random.Random(seed), rules, atoms

    def fill(self, template, depth):
        return re.sub(r"\{([a-z]+)\}", lambda found: self.expression(found[1], depth), template)

    def expression(self, kind, depth):
        if kind not in self.rules or depth == 0 or self.rng.random() < 0.3:
            return self.rng.choice(self.atoms[kind])
        return self.fill(self.rng.choice(self.rules[kind]), depth - 1)


def listed(text):
    """The parts of a text, which lines and semicolons divide. `↵` starts a line within a part."""
    parts = re.split(r"[;\n]", text.strip())
    return [part.strip().replace("↵", "\n") for part in parts]
