"""Chooses the steps of each kernel: those that can be fused, and few others, so that kernels repeat.

A group runs where its last step stood. That is legal because no other step uses a result of it before then.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from heapq import heappop, heappush

from tvmscript_tx.tir.graph.dataflow import Dataflow
from tvmscript_tx.tir.graph.forms import Form, Kind

_MOST_STEPS = 64  # That a group takes by growing forward.
_ELEMENTWISE = Kind.COPY, Kind.MAP


def group_steps(flow: Dataflow) -> list[list[int]]:
    """The groups in the order that they run. A cheap step may be in several, and an unused one is in none."""
    grouper = _Grouper(flow)
    for at in range(len(flow.steps)):
        grouper.grow(at)
    for at in reversed(range(len(flow.steps))):
        grouper.join_users(at)
    return [sorted(members) for _, members in sorted(grouper.members.items())]


class _Grouper:
    """A group is known by its last step."""

    def __init__(self, flow: Dataflow) -> None:
        self.flow = flow
        self.forms: list[Form] = [step.form for step in flow.steps]
        self.members = {at: {at} for at in range(len(flow.steps))}
        self.groups = [{at} for at in range(len(flow.steps))]
        self.claimed: set[int] = set()

    def grow(self, seed: int) -> None:
        """Give a reduction the steps that follow from it."""
        kind = self.forms[seed].kind
        if not self._is_free(seed) or kind in _ELEMENTWISE:
            return
        if kind is Kind.CONTRACTION:
            members = self._attention(seed) or self._epilogue(seed)
        else:
            members = self._normalisation(seed)
        self.claimed.update(members)
        for at in members[:-1]:
            self._move(at, {members[-1]})

    def _is_free(self, at: int) -> bool:
        return self.flow.may_sink[at] and at not in self.claimed and not self.flow.is_on_weights[at]

    def _prefixes(self, seed: int, admits: Callable[[Form], bool]) -> Iterator[tuple[list[int], list[int]]]:
        """Ever more of what depends on `seed`, with the members whose results are needed outside."""
        users, pending = self.flow.users, [seed]
        members: list[int] = []
        while pending and len(members) < _MOST_STEPS:
            at = heappop(pending)
            if at in members:
                continue
            if at != seed and not (self._is_free(at) and admits(self.forms[at])):
                return
            members.append(at)
            for user in users[at]:
                heappush(pending, user)
            live = [each for each in members if self.flow.escapes[each] or max(users[each], default=at) > at]
            yield members.copy(), live

    def _last_cut(self, seed: int, candidates: Iterator[list[int]]) -> list[int]:
        """Copies and widening are left to the reader, which can do them as it loads."""
        best = [seed]
        for members in candidates:
            last, before = self.forms[members[-1]], self.forms[best[-1]]
            widens = (
                len(best) > 1 and last.result_bits > before.result_bits and last.elements == before.elements
            )
            if (last.kind is not Kind.COPY and not widens) or self.flow.escapes[members[-1]]:
                best = members
        return best

    def _epilogue(self, seed: int) -> list[int]:
        elements = self.forms[seed].elements
        grown = self._prefixes(seed, lambda form: form.kind in _ELEMENTWISE and form.elements == elements)
        return self._last_cut(seed, (members for members, live in grown if live == members[-1:]))

    def _attention(self, seed: int) -> list[int] | None:
        """Scores, a softmax and a weighted sum, with the copies that put the heads together again."""
        best = None
        for members, live in self._prefixes(seed, lambda form: True):
            forms = [self.forms[each] for each in members]
            products = [form for form in forms if form.kind is Kind.CONTRACTION]
            if len(products) < 2:
                continue
            is_softmax = any(form.takes_maximum for form in forms) and any(form.takes_sum for form in forms)
            is_after = best is not None and (
                forms[-1].kind not in _ELEMENTWISE or forms[-1].elements != products[1].elements
            )
            if len(products) > 2 or is_after or (best is None and len(live) == 1 and not is_softmax):
                break
            if live == members[-1:]:
                best = members
        return best

    def _normalisation(self, seed: int) -> list[int]:
        """Reductions and maps that end in one tensor. Its statistics may be needed outside too."""
        statistics = self.forms[seed].elements

        def is_whole(members: list[int], live: list[int]) -> bool:
            large = [each for each in live if self.forms[each].elements > statistics]
            return (large or live) == members[-1:]

        def admits(form: Form) -> bool:
            return form.kind is not Kind.CONTRACTION

        grown = self._prefixes(seed, admits)
        return self._last_cut(seed, (members for members, live in grown if is_whole(members, live)))

    def join_users(self, last: int) -> None:
        """Move a group into the one that uses it, if they can fuse."""
        flow, members = self.flow, self.members.get(last, set())
        if not members or not flow.may_sink[last] or any(flow.escapes[each] for each in members):
            return
        users = {user for each in members for user in flow.users[each]}.difference(members)
        groups = {group for user in users for group in self.groups[user]}
        if not groups:
            if not all(self.forms[each].cannot_fail for each in members):
                return
        elif not all(flow.may_sink[each] for each in groups) or not (
            self._pays_to_join(last, *groups) if len(groups) == 1 else self._pays_to_repeat(last, groups)
        ):
            return
        self._move(last, groups)

    def _has(self, group: int, kind: Kind) -> bool:
        is_on_weights = self.flow.is_on_weights
        return any(self.forms[each].kind is kind and not is_on_weights[each] for each in self.members[group])

    def _pays_to_join(self, group: int, user: int) -> bool:
        if self._has(group, Kind.CONTRACTION) or len(self.members[user]) > 4 * _MOST_STEPS:
            return False
        return not (self._has(group, Kind.REDUCTION) and self._has(user, Kind.CONTRACTION))

    def _pays_to_repeat(self, at: int, users: set[int]) -> bool:
        """Products lay a copy out anew in any case, and attention skips what a mask of positions hides."""
        form = self.forms[at]
        if len(self.members[at]) > 1 or not all(self._has(user, Kind.CONTRACTION) for user in users):
            return False
        if form.kind is Kind.COPY:
            return not self.flow.is_on_weights[at] or not form.reads or len(users) <= 2
        return form.kind is Kind.MAP and form.is_cheap and (self._is_of_positions(at) or self._is_widened(at))

    def _is_widened(self, at: int) -> bool:
        """Whether it widens narrow integers, or offsets such ones. A product must see their range."""
        form, writers = self.forms[at], self.flow.writers
        sources = (self.forms[writers[each][0]] for each in self.flow.reads[at] if each in writers)
        is_offset = any(each.widens_integers and each.elements == form.elements for each in sources)
        return form.widens_integers or (form.gives_integers and is_offset)

    def _is_of_positions(self, at: int) -> bool:
        """Whether a few cheap steps compute it without reading any tensor that the graph is given."""
        pending, seen = [at], 0
        while pending:
            step, seen = pending.pop(), seen + 1
            form, reads = self.forms[step], self.flow.reads[step]
            if seen > _MOST_STEPS or not self.flow.may_sink[step] or form.kind not in _ELEMENTWISE:
                return False
            if not form.is_cheap or any(each not in self.flow.writers for each in reads):
                return False
            pending += (self.flow.writers[each][0] for each in reads)
        return True

    def _move(self, group: int, destinations: set[int]) -> None:
        members = self.members.pop(group)
        for each in members:
            self.groups[each] = self.groups[each] - {group} | destinations
        for destination in destinations:
            self.members[destination] |= members
