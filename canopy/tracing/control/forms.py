"""What stays the same of a value from trip to trip of a loop: its *form*. Its refs are carried."""

import abc
import enum
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from canopy.ir.graph import FALSE, TRUE
from canopy.ir.operations import BOOL, DType
from canopy.tracing.control import merging
from canopy.tracing.control.merging import ABSENT, Unbound
from canopy.tracing.tracer import IDENTITIES, NUMBERS, Tracer
from canopy.tracing.values.lifting import cast, from_elements, lift
from canopy.tracing.values.mixed import Mixed, cases_of
from canopy.tracing.values.strides import lie_alike
from canopy.tracing.values.traced import Traced, part_of

_MOST_MARKERS = 4

Typed = tuple[DType, int]  # a ref, after its type
OnArray = Callable[[Traced, bool], None]  # sees a new array, and whether its order is in doubt


class Form(abc.ABC):
    """Stands for some values. Each of those is a list of refs, of one length and the same types."""

    @abc.abstractmethod
    def widened(self, tracer: Tracer, value: Any) -> "Form | None":
        """One that also stands for `value`: this very one, if it does. None if there is none."""

    @abc.abstractmethod
    def refs(self, tracer: Tracer, value: Any) -> list[Typed]: ...

    @abc.abstractmethod
    def value(self, tracer: Tracer, refs: Iterator[int], on_array: OnArray) -> Any: ...


@attrs.frozen(eq=False)
class Fixed(Form):
    """One object, which needs no refs."""

    only: Any

    def widened(self, tracer: Tracer, value: Any) -> Form | None:
        old = self.only
        is_plain = type(old) in (bool, int, float) and type(value) is type(old)
        if value is old or (is_plain and repr(value) == repr(old)):
            return self
        if old is not ABSENT and (_is_marker(old) or _is_marker(value)):
            return _Markers((), Fixed(ABSENT)).including(tracer, old, value)
        if {IDENTITIES, NUMBERS} & tracer.forked and not isinstance(old, bool):
            return None
        sample = value if old is ABSENT else old
        form: Form | None = None
        if isinstance(sample, tuple):
            form = _Tuple(
                type(sample), tuple(Fixed(ABSENT if old is ABSENT else x) for x in sample)
            )
        elif merging.is_number_or_array(sample):
            form = _Numbers.of(lift(tracer, sample))
        elif old is ABSENT:
            return Fixed(value)
        return form and form.widened(tracer, value)

    def refs(self, tracer: Tracer, value: Any) -> list[Typed]:
        return []

    def value(self, tracer: Tracer, refs: Iterator[int], on_array: OnArray) -> Any:
        return self.only


@attrs.frozen(eq=False)
class _Markers(Form):
    """A few objects such as None, each of which gets a path of its own, or else another form."""

    markers: tuple[Any, ...]
    other: Form

    def including(self, tracer: Tracer, *values: Any) -> Form | None:
        form: Form | None = self
        for value in values:
            form = form and form.widened(tracer, value)
        return form

    def widened(self, tracer: Tracer, value: Any) -> Form | None:
        if not _is_marker(value):
            other = None if isinstance(value, Unbound) else self.other.widened(tracer, value)
            return self if other is self.other else other and _Markers(self.markers, other)
        if any(value is x for x in self.markers):
            return self
        return (
            _Markers((*self.markers, value), self.other)
            if len(self.markers) < _MOST_MARKERS
            else None
        )

    def refs(self, tracer: Tracer, value: Any) -> list[Typed]:
        flags = [(BOOL, TRUE if value is x else FALSE) for x in self.markers]
        return flags + self.other.refs(tracer, ABSENT if _is_marker(value) else value)

    def value(self, tracer: Tracer, refs: Iterator[int], on_array: OnArray) -> Any:
        options = [(next(refs), marker) for marker in self.markers]
        last = self.other.value(tracer, refs, on_array)
        last = options.pop()[1] if last is ABSENT else last
        return next((marker for holds, marker in options if tracer.decide(holds)), last)


def can_vary(value: Any) -> bool:
    """Whether any form stands for it and for other values too."""
    return _is_marker(value) or isinstance(value, tuple) or merging.is_number_or_array(value)


def _is_marker(value: Any) -> bool:
    return value is None or isinstance(value, str | enum.Enum)


@attrs.frozen(eq=False)
class _Tuple(Form):
    """Tuples of one class and length."""

    kind: Any
    parts: tuple[Form, ...]

    def widened(self, tracer: Tracer, value: Any) -> Form | None:
        if _is_marker(value):
            return _Markers((value,), self)
        if not (isinstance(value, tuple) and len(value) == len(self.parts)):
            return None
        parts = tuple(form.widened(tracer, x) for form, x in zip(self.parts, value, strict=True))
        if type(value) is not self.kind or None in parts:
            return None
        return self if parts == self.parts else _Tuple(self.kind, tuple(filter(None, parts)))

    def refs(self, tracer: Tracer, value: Any) -> list[Typed]:
        pairs = zip(
            self.parts, [ABSENT] * len(self.parts) if value is ABSENT else value, strict=True
        )
        return [ref for form, x in pairs for ref in form.refs(tracer, x)]

    def value(self, tracer: Tracer, refs: Iterator[int], on_array: OnArray) -> Any:
        return tuple.__new__(self.kind, [x.value(tracer, refs, on_array) for x in self.parts])


@attrs.frozen(eq=False)
class _Numbers(Form):
    """Arrays of one shape and type, or numbers of some types. It has a sample of each."""

    samples: dict[Any, Traced]  # by `merging.type_of`
    is_unordered: bool = False  # whether the arrays lie in memory in several ways

    @classmethod
    def of(cls, value: Traced) -> "_Numbers":
        samples = {merging.type_of(x): x for _, x in cases_of(value, TRUE)}
        return cls(samples, value.order_depends_on is not None)

    @property
    def _first(self) -> Traced:
        return next(iter(self.samples.values()))

    @property
    def _dtype(self) -> DType:
        return (
            merging.promoted_type([*self.samples.values()]) if self._is_mixed else self._first.dtype
        )

    @property
    def _is_mixed(self) -> bool:
        return len(self.samples) > 1

    def widened(self, tracer: Tracer, value: Any) -> Form | None:
        if not merging.is_number_or_array(value):
            return _Markers((value,), self) if _is_marker(value) else None
        first, other = self._first, _Numbers.of(lift(tracer, value))
        new, samples = other._first, other.samples | self.samples  # noqa: SLF001
        if first.shape != new.shape or (first.shape and first.dtype != new.dtype):
            return None
        is_unordered = (
            self.is_unordered or other.is_unordered or not lie_alike(first.refs, new.refs)
        )
        is_same = len(samples) == len(self.samples) and is_unordered == self.is_unordered
        return self if is_same else _Numbers(samples, is_unordered)

    def refs(self, tracer: Tracer, value: Any) -> list[Typed]:
        """The whole; and then where each type holds, with its value if that is not the whole."""
        number = lift(tracer, self._first if value is ABSENT else value)
        found = _typed(cast(number, self._dtype))
        cases = {merging.type_of(x): (holds, x) for holds, x in cases_of(number, TRUE)}
        for key, sample in self.samples.items() if self._is_mixed else ():
            holds, case = cases.get(key, (FALSE, sample))
            own = [] if sample.dtype == self._dtype else _typed(case)
            found += [(BOOL, holds), *((dtype, ref * (key in cases)) for dtype, ref in own)]
        return [(dtype, ref * (value is not ABSENT)) for dtype, ref in found]

    def value(self, tracer: Tracer, refs: Iterator[int], on_array: OnArray) -> Any:
        def parts(dtype: DType) -> list[int]:
            return [next(refs) for _ in range(self._first.size * (1 + (dtype.kind == "c")))]

        def like(sample: Traced, own: list[int]) -> Traced:
            made = from_elements(tracer, own, sample.shape, sample.dtype, sample.weak)
            if sample.is_array:
                on_array(made := made.copied_like(sample.refs), self.is_unordered)
            return made

        whole = parts(self._dtype)
        if not self._is_mixed:
            return like(self._first, whole).settled()
        cases = [
            (next(refs), like(x, whole if x.dtype == self._dtype else parts(x.dtype)))
            for x in self.samples.values()
        ]
        return Mixed(from_elements(tracer, whole, (), self._dtype), cases).settled()


def _typed(value: Traced) -> list[Typed]:
    return [(part_of(value.dtype), ref) for ref in value.parts()]
