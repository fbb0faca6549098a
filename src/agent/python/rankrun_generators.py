"""Follows random generators through the imports, so that ranks draw as they would have."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable
from typing import Any

from rankrun_known_packages import HARMLESS_NUMPY_DRAWS


def is_numpy_untouched(numpy: Any) -> bool:
    """A generator that is made from entropy starts in this state."""
    _, key, position, *_ = numpy.get_state()
    return bool((key[0], position) == (1 << 31, len(key) - 1))


def is_numpy_seeded(numpy: Any) -> bool:
    has_entropy = getattr(getattr(numpy.mtrand._rand, "_bit_generator", None), "_seed_seq", True)
    return not has_entropy and not is_numpy_untouched(numpy)  # or else the state was put back


def is_torch_untouched(torch: Any) -> bool:
    untouched = torch.Generator().manual_seed(torch.initial_seed())
    return bool(torch.equal(untouched.get_state(), torch.get_rng_state()))


def is_torch_seeded(torch: Any) -> bool:
    """Its own seeds have 64 bits. A long one is believed only if manual_seed has left its trace."""
    tracker = getattr(torch.cuda, "_lazy_seed_tracker", None)
    return not torch.initial_seed() >> (53 if getattr(tracker, "manual_seed_all_cb", None) else 32)


class Generators:
    def __init__(self) -> None:
        self.is_random_seeded = False
        self.undrawn_states = [random.getstate()]  # of `random`, from entropy
        self.has_drawn = False
        self.unseeded: dict[int, tuple[random.Random, object, str]] = {}  # with state and place

    def is_random_drawn_from(self) -> bool:
        return not self.is_random_seeded and random.getstate() not in self.undrawn_states

    def note_seeding(self, seed: object) -> None:
        self.is_random_seeded = seed is not None
        if seed is None:
            self.undrawn_states.append(random.getstate())

    def note_restoring(self, state: object) -> None:
        self.is_random_seeded = state not in self.undrawn_states

    def note_own_generator(self, generator: random.Random, seed: object, place: str) -> None:
        """Without a place, ranks may share what the imports draw from the generator."""
        self.unseeded.pop(id(generator), None)
        if seed is None and not isinstance(generator, random.SystemRandom):
            self.unseeded[id(generator)] = (generator, generator.getstate(), place)

    def read_states(self) -> list[object]:
        """The result changes when an import seeds a global generator, or draws from one."""
        numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
        return [
            random.getstate(),
            repr(numpy.get_state()[1:3]) if numpy and is_numpy_seeded(numpy) else None,
            torch.get_rng_state().tolist() if torch and is_torch_seeded(torch) else None,
        ]

    def is_any_seeded(self) -> bool:
        return self.is_random_seeded or self.read_states()[1:] != [None, None]

    def undo_harmless_draws(self, new_modules: set[str]) -> bool:
        """Returns whether those modules' known draws are all that NumPy's generator has given."""
        numpy = sys.modules.get("numpy.random")
        count = sum(HARMLESS_NUMPY_DRAWS.get(name, 0) for name in new_modules)
        if not numpy or not count or is_numpy_seeded(numpy):
            return False
        model = numpy.RandomState()
        untouched = model.get_state()
        model.rand(count)
        if numpy.get_state()[2] != model.get_state()[2]:  # the positions
            return False
        numpy.set_state(untouched)
        return True

    def find_shared_draw(self) -> str | None:
        """Returns the place of the generator, which is empty for a global one."""
        for generator, state, place in self.unseeded.values():
            if place and generator.getstate() != state:
                return place
        numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
        has_drawn = (
            self.has_drawn
            or self.is_random_drawn_from()
            or (numpy and not is_numpy_seeded(numpy) and not is_numpy_untouched(numpy))
            or (torch and not is_torch_seeded(torch) and not is_torch_untouched(torch))
        )
        return "" if has_drawn else None

    def plan_reseeding(self) -> list[Callable[[], object]]:
        """What an import has seeded is alike in all ranks anyway. Other generators must differ."""
        steps: list[Callable[[], object]] = [each[0].seed for each in self.unseeded.values()]
        state = random.getstate()
        if self.is_random_seeded:  # Python reseeds `random` at every fork
            steps.append(lambda: random.setstate(state))
        numpy = sys.modules.get("numpy.random")
        if numpy and not is_numpy_seeded(numpy):
            steps.append(numpy.seed)
        torch = sys.modules.get("torch")
        if torch and not is_torch_seeded(torch):
            steps.append(torch.default_generator.seed)
        return steps
