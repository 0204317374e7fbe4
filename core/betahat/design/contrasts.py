"""From a formula's terms to an encoder, in which each factor is coded as R codes it."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from betahat.data.limits import Limits
from betahat.data.summaries import all_together, together
from betahat.design.roles import Contrasts
from betahat.design.smooths import learn_variable
from betahat.design.transforms import Learner
from betahat.design.type_checks import mostly_different
from betahat.encoding.encoder import Encoder, Part, Term
from betahat.encoding.expressions import Apply, Cell
from betahat.encoding.inputs import Inputs
from betahat.encoding.variables import Factor, RandomFactor, Smooth, Variable
from betahat.errors import DataError, OptionError, quote
from betahat.formula.nodes import Name, Node
from betahat.formula.smooths import SmoothCall, is_smooth
from betahat.formula.syntax import NO_INSTRUMENTS
from betahat.formula.terms import Formula, check_width
from betahat.formula.variables import absorbed_label, columns_of, label_of

_SHRUNK = Smooth, RandomFactor


async def learn_encoder(formula: Formula, contrasts: Contrasts, learner: Learner) -> Encoder:
    """All the transforms share a pass, and those that hold another take the next."""
    variables, expressions, absorbed = await together(
        all_together(learn_variable(node, learner) for node in formula.variables),
        all_together(map(learner.expression, formula.offsets)),
        all_together(map(learner.absorbed, formula.absorbed)),
    )

    def part(label: str, nodes: Sequence[Node], variable: Variable) -> Part:
        reads = tuple(learner.inputs.positions[name] for name in dict.fromkeys(columns_of(nodes)))
        if not reads:
            raise nodes[0].place.fault(f"{quote(label)} reads no column. Remove it.")
        return Part(label, reads, variable)

    parts = [part(label_of(node), [node], variable) for node, variable, _ in variables]
    shrunk = [own for own in formula.terms if isinstance(parts[own[0]].variable, _SHRUNK)]
    plain = [own for own in formula.terms if not isinstance(parts[own[0]].variable, _SHRUNK)]
    terms = list(_code_terms(plain, parts, formula.intercept or bool(absorbed)))
    if contrasts == "one_hot":
        terms = [Term(members, (False,) * len(members)) for members in plain]
    labels = {own.label for own in parts}
    for indicator in _indicators(learner.inputs):
        if indicator.label not in labels:
            terms.append(Term((len(parts),), (True,)))
            parts.append(indicator)
    for (index,) in shrunk:
        members, call, by = [index], formula.variables[index], variables[index][2]
        if by is not None and is_smooth(call) and (node := SmoothCall.of(call).by):
            known = [own.label for own in parts]
            if label_of(node) not in known:
                parts.append(part(label_of(node), [node], by))
            members.append([*known, label_of(node)].index(label_of(node)))
        terms.append(Term(tuple(members), (False,) * len(members)))
    for nodes, factor in zip(formula.absorbed, absorbed, strict=True):
        _refuse_measurement(nodes, learner.inputs)
        terms.append(Term((len(parts),), (False,)))
        parts.append(part(absorbed_label(nodes), nodes, factor))
    offsets = tuple(zip(map(label_of, formula.offsets), expressions, strict=True))
    encoder = Encoder(learner.inputs, tuple(parts), tuple(terms), offsets, n_absorbed=len(absorbed))

    check_width(encoder.width, learner.limits)
    if not encoder.width and not formula.intercept:
        raise OptionError("The model has no terms and no intercept. Give it at least one.")
    _check_names(encoder.regressors, learner.limits)
    return encoder


def _indicators(inputs: Inputs) -> Iterator[Part]:
    """Of the gaps in numbers. Those in a categorical input are a level of it."""
    for name in inputs.indicated:
        if name not in inputs.levels:
            at, levels = inputs.positions[name], ("false", "true")
            factor = Factor(Apply("is.na", Cell(at)), np.arange(2.0), np.arange(2), levels, 0)
            yield Part(f"is.na({Name(name)})", (at,), factor)


def _refuse_measurement(nodes: Sequence[Node], inputs: Inputs) -> None:
    """`y ~ x | z` is also how R's `ivreg` takes an instrument z."""
    levels = inputs.levels.get(label := absorbed_label(nodes))
    if (
        levels
        and mostly_different(len(levels.labels), int(levels.counts.sum()))
        and any(isinstance(own, float) for own in levels.labels)
    ):
        raise nodes[0].place.fault(
            f"{quote(label)} holds measurements, which are no levels to absorb. {NO_INSTRUMENTS}"
        )


def _code_terms(
    products: Sequence[tuple[int, ...]], parts: Sequence[Part], intercept: bool
) -> Iterator[Term]:
    """R's rule of margins: a factor drops its base if an earlier term holds the rest of its term.

    The intercept is the margin of a main effect. Without one, the first factor keeps its base.
    """
    # Terms come shortest first, so one that holds such a rest has at most one more member.
    held: set[tuple[int, ...]] = {()}
    has_constant = intercept
    for members in products:
        rests = [members[:k] + members[k + 1 :] for k in range(len(members))]
        contrasts = []
        for index, rest in zip(members, rests, strict=True):
            is_factor = isinstance(parts[index].variable, Factor)
            contrasts.append(is_factor and has_constant and rest in held)
            has_constant |= is_factor
        held.update(rests, [members])
        yield Term(members, tuple(contrasts))


def _check_names(encoder: Encoder, limits: Limits) -> None:
    used = {index for term in encoder.terms for index in term.parts}
    longest = {at: encoder.parts[at].longest_name for at in used}
    characters = sum(
        max(span.stop - span.start, 1) * sum(longest[index] for index in term.parts)
        for term, span in zip(encoder.terms, encoder.spans, strict=True)
    )
    limits.require_memory(characters, "Naming the coefficients", "Shorten the names and levels.")
    names = encoder.coefficient_names
    if len(set(names)) < len(names):
        [(name, _)] = Counter(names).most_common(1)
        raise DataError(f"Two coefficients would be named {quote(name)}. Rename that column.")
